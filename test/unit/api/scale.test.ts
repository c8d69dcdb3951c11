import { expect, test } from "vitest";
import { parseSettings } from "../../../shared/config/settings.ts";
import { scaleBounds } from "../../../shared/serving/scale.ts";

test.each([
  ["nothing set means no limit and one pod at first", {}, {}, [0, Infinity, 1]],
  ["the cluster's defaults apply", {}, { "min-scale": "1", "max-scale": "5", "initial-scale": "2" }, [1, 5, 2]],
  [
    "annotations win, 0 included",
    { "min-scale": "0", "max-scale": "0" },
    { "min-scale": "1", "max-scale": "5" },
    [0, Infinity, 1],
  ],
  ["camelCase is read too", { minScale: "2", maxScale: "4", initialScale: "3" }, {}, [2, 4, 3]],
  ["the dashed spelling wins", { minScale: "2", "min-scale": "3" }, {}, [3, Infinity, 1]],
  ["the maximum caps the others", { "min-scale": "9", "max-scale": "2", "initial-scale": "7" }, {}, [2, 2, 2]],
  [
    "unreadable values are ignored",
    { "min-scale": "-1", "max-scale": "2.5", "initial-scale": "" },
    {},
    [0, Infinity, 1],
  ],
  ["an initial 0 is ignored unless allowed", { "initial-scale": "0" }, {}, [0, Infinity, 1]],
  [
    "an initial 0 counts where allowed",
    { "initial-scale": "0" },
    { "allow-zero-initial-scale": "true" },
    [0, Infinity, 0],
  ],
])("%s", (_name, given, data, [min, max, initial]) => {
  const annotations = Object.fromEntries(
    Object.entries(given).map(([key, value]) => [`autoscaling.knative.dev/${key}`, value]),
  );
  expect(scaleBounds(annotations, parseSettings({ "config-autoscaler": data }).autoscaler)).toEqual({
    min,
    max,
    initial,
  });
});
