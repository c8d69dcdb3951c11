import { LABEL } from "../../../../shared/api/metadata.ts";
import { parseAs } from "../../../../shared/api/problems.ts";
import { isKind, type Kind, type Resource } from "../../../../shared/api/schema.ts";
import { Configuration, Revision } from "../../../../shared/api/serving.ts";
import { UserError } from "../../../../shared/util/errors.ts";
import { withoutNulls } from "../../../../shared/util/json.ts";

type Exported = { apiVersion?: string; kind?: string };

/** What an export knows and a restore drops: the Revisions with their digests, and which was the latest ready one. */
export class Backup {
  readonly #revisions: Revision[];
  readonly #configurations: Configuration[];

  constructor(objects: Exported[] = []) {
    this.#revisions = parsed(Revision, objects);
    this.#configurations = parsed(Configuration, objects);
  }

  /** Throws unless it has Revisions for this namespace or, without one, says which each belongs to. */
  requireFit(namespace: string | undefined): void {
    if (this.#revisions.length === 0)
      throw new UserError("The backup holds no Revision. Give one that does, or leave -f out.");
    if (!namespace && this.#revisions.some(({ metadata }) => !metadata.namespace))
      throw new UserError("The backup has Revisions without a namespace. Name theirs with -n, in place of -A.");
    if (namespace && !this.#revisions.some((revision) => isFrom(namespace, revision)))
      throw new UserError(`The backup has no Revision of the namespace "${namespace}". Correct it there, or in -n.`);
  }

  revisionsOf({ metadata: { namespace, name } }: Configuration): Revision[] {
    return this.#revisions.filter(
      (revision) => isFrom(namespace, revision) && revision.metadata.labels?.[LABEL.configuration] === name,
    );
  }

  latestReadyOf({ metadata: { namespace, name } }: Configuration): string | undefined {
    const saved = this.#configurations.find((each) => isFrom(namespace, each) && each.metadata.name === name);
    return saved?.status?.latestReadyRevisionName;
  }
}

function isFrom(namespace: string | undefined, { metadata }: Resource): boolean {
  return !metadata.namespace || metadata.namespace === namespace;
}

function parsed<T extends Resource>(kind: Kind<T>, objects: Exported[]): T[] {
  return objects
    .filter((object) => isKind(kind, object))
    .map((object) => parseAs(kind.schema, withoutNulls(object), `A ${kind.kind} in the backup cannot be read: `));
}
