// What the plugin does. Each transform is one of its operations.

import { decode } from "./bodies.js";

export const summary = "Keeps the lines that contain a text";

/** @type {Record<string, import("./bodies.js").Transform>} */
export const transforms = {
  filter: {
    summary,
    settingsSchema: {
      type: "object",
      properties: {
        containing: { type: "string", description: "The text to look for." },
      },
      required: ["containing"],
      additionalProperties: false,
    },
    *convert({ containing }, chunks) {
      for (const line of lines(decode(chunks))) {
        if (line.includes(containing)) yield line;
      }
    },
  },
};

/**
 * Each line with its line break, wherever the pieces of text were cut.
 * @param {Iterable<string>} pieces
 * @returns {Generator<string>}
 */
function* lines(pieces) {
  let unfinished = "";
  for (const piece of pieces) {
    let start = 0;
    for (let end; (end = piece.indexOf("\n", start) + 1) > 0; start = end) {
      yield unfinished + piece.slice(start, end);
      unfinished = "";
    }
    unfinished += piece.slice(start);
  }
  if (unfinished) yield unfinished;
}
