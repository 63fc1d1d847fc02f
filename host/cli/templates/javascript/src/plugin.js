// The plugin's side of the contract in wit/: runs a transform on each message.

import { emit, next, Ticket } from "howdah:plugin/messages@0.1.0";
import { Body, pipe } from "howdah:plugin/streams@0.1.0";
import { spawn } from "howdah:plugin/tasks@0.1.0";

import { convert, hostFailure } from "./bodies.js";
import { summary, transforms } from "./transforms.js";
import { toBytes, toText } from "./utf8.js";

/** @type {typeof import("howdah:plugin/operations@0.1.0")} */
export const operations = {
  describe: () => ({
    name: "my-plugin",
    version: "0.1.0",
    summary,
    operations: Object.entries(transforms).map(([name, transform]) => ({
      name,
      summary: transform.summary,
      kind: "each",
      settingsSchema: JSON.stringify(transform.settingsSchema),
      verbs: [],
      executeOnly: false,
    })),
  }),

  check() {},

  suggest: () => [],

  run(operation) {
    for (let message; (message = next()); ) {
      try {
        start(transforms[operation], message);
        Ticket.done(message.ticket);
      } catch (thrown) {
        const failure = hostFailure(thrown);
        if (!failure) throw thrown;
        message.ticket.report(failure);
        release(message.ticket);
      }
    }
  },

  runTask(operation, request, input, [output]) {
    const details = JSON.parse(toText(request));
    const failure = convert(transforms[operation], details, input, output);
    release(input);
    // The host applies `on-error` to a failed body. An error from here would end the job.
    Body.finish(output, failure ? { tag: "err", val: failure } : { tag: "ok", val: undefined });
    return new Uint8Array();
  },
};

/**
 * Emits the new message at once, and leaves its body to a task, so that the body streams.
 * @param {import("./bodies.js").Transform} transform
 * @param {import("howdah:plugin/messages@0.1.0").Message} message
 */
function start({ rename = (name) => name }, message) {
  // The new length is not known yet.
  const { "content-length": length, ...header } = JSON.parse(message.header);
  if (!message.body && length !== 0) {
    const resolution = "Put a step that reads before this one.";
    const payload = { kind: "invalid", message: "the message has no body", resolution };
    throw Object.assign(new Error(payload.message), { payload });
  }
  const request = JSON.stringify({
    name: header["content-location"] ?? "the input",
    settings: JSON.parse(message.settings.values),
  });
  for (const field of ["content-location", "relative-path"]) {
    if (typeof header[field] === "string") header[field] = rename(header[field]);
  }
  const [writingEnd, readingEnd] = pipe();
  release(spawn(toBytes(request), message.body, [writingEnd]));
  emit(JSON.stringify(header), readingEnd);
}

/**
 * Until it is released, a resource counts against the job's limits, and an input that was not read
 * to its end holds up the step before this one.
 * @param {Disposable | undefined} resource
 */
function release(resource) {
  resource?.[Symbol.dispose]();
}
