import { MutatingWebhooks, ValidatingWebhooks } from "../../../install/kinds.ts";
import { NOT_CALLED, REFUSED_BY_KNAP, WEBHOOKS_NAME } from "../../../install/webhooks.ts";
import { type Check, failed, ok, unknown } from "./check.ts";
import { reinstall } from "./installation.ts";

export const checkAdmission: Check = async function* ({ api, tryInvalidRoute }, installation) {
  const { inCloud } = await installation;
  const start = "Start `knap run --advertise IP`, with an address that the API server can reach.";
  const register = inCloud ? reinstall({ inCloud }) : start;
  for (const kind of [MutatingWebhooks, ValidatingWebhooks]) {
    if (!(await api.get(kind, undefined, WEBHOOKS_NAME)))
      return yield failed(`There is no ${kind.kind} ${WEBHOOKS_NAME}, so knap does not check manifests.`, register);
  }

  const answer = await tryInvalidRoute();
  if (answer.includes(REFUSED_BY_KNAP)) yield ok("It is registered, and refused the dry run of an invalid Route.");
  else if (answer === NOT_CALLED) yield failed("It is registered, but an invalid Route passed a dry run.", register);
  else if (/webhook "[a-z-]+\.knap\.dev"/.test(answer))
    yield failed(
      `It is registered but does not answer, so every change to a Service is refused: ${answer}`,
      inCloud ? "Read the admission function's log, and check that the API server can reach the internet." : start,
    );
  else
    yield unknown(
      `It is registered, but the dry run did not reach it: ${answer}`,
      "Use credentials that may create Routes in knative-serving. Nothing is stored.",
    );
};
