import { Pod } from "../../../shared/api/kubernetes.ts";
import { LABEL } from "../../../shared/api/metadata.ts";
import { Revision } from "../../../shared/api/serving.ts";
import type { Change } from "../../../shared/events/triggers.ts";
import { withoutNulls } from "../../../shared/util/json.ts";
import type { Log } from "../../../shared/util/log.ts";
import { Reflector } from "../../kubernetes/reflector.ts";
import type { Watchable } from "../../kubernetes/watchable.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { podFacts, revisionFacts, revisionKey, revisionKeyOfPod } from "./facts.ts";

/** Tells the dispatcher of every Revision and its pods. `onPods` is given the Revision whose pods have changed. */
export function followInventory(
  source: Watchable,
  dispatcher: Dispatcher,
  { onPods, ...options }: { onPods(key: string): void; log: Log; signal: AbortSignal },
): Reflector[] {
  const onRevision = ({ before, after }: Change): void => {
    const key = revisionKey((after ?? before)?.metadata ?? {});
    const revision = Revision.schema.safeParse(withoutNulls(after)).data;
    dispatcher.setRevision(key, revision && revisionFacts(revision));
  };
  const onPod = ({ before, after }: Change): void => {
    const pod = Pod.schema.safeParse(withoutNulls(after)).data;
    const [former, present] = [before && revisionKeyOfPod(before), pod && revisionKeyOfPod(pod)];
    const uid = (after ?? before)?.metadata.uid ?? "";
    if (former && former !== present) dispatcher.setPod(former, uid, undefined);
    if (present) dispatcher.setPod(present, uid, pod && podFacts(pod));
    onPods(present ?? former ?? "");
  };
  return [
    new Reflector(source, { kind: Revision, whole: true }, { ...options, onChange: onRevision }),
    new Reflector(source, { kind: Pod, label: LABEL.revisionUid, whole: true }, { ...options, onChange: onPod }),
  ];
}
