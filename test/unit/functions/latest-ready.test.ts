import { expect, test } from "vitest";
import { latestReadyName } from "../../../functions/configuration/latest.ts";
import { revision, STARTING, unrouted } from "../../support/objects.ts";

test.each([
  ["reserve", "app-00002"],
  ["active", "app-00001"],
])("when the incumbent has turned %s since a newer Revision was made, the latest ready is %s", (state, expected) => {
  // Generation 3 has no Revision, so it may have been a rollback by name.
  const revisions = [revision(1, unrouted(state, 1)), revision(2, { generation: 1 }), revision(4, STARTING)];
  expect(latestReadyName("app-00001", revisions[2], revisions, 4)).toBe(expected);
});
