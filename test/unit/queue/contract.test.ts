import { describe, onTestFinished } from "vitest";
import { EmbeddedQueue } from "../../../infra/runtime/queue/embedded.ts";
import { queueContract } from "../../support/queue-contract.ts";
import { recordedLog } from "../../support/recorded-log.ts";

describe("the embedded queue", () => {
  queueContract((deliver) => {
    const queue = new EmbeddedQueue({ deliver: (message) => deliver(message.kind, message), log: recordedLog() });
    onTestFinished(() => queue.stop());
    return { queue, deadLetters: () => queue.deadLetters };
  });
});
