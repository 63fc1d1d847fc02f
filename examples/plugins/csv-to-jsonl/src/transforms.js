// Turns CSV files into JSON Lines: an object of texts for each row, with the header's names.

import { BadInput, decode } from "./bodies.js";
import { records } from "./csv.js";

export const summary = "Turns CSV files into JSON Lines";

const DEFAULT_DELIMITER = ",";

/** @type {Record<string, import("./bodies.js").Transform>} */
export const transforms = {
  convert: {
    summary,
    settingsSchema: {
      type: "object",
      properties: {
        delimiter: {
          type: "string",
          pattern: '^[^"\\r\\n]$',
          default: DEFAULT_DELIMITER,
          description: "The character between fields.",
        },
      },
      additionalProperties: false,
    },
    rename: (name) => name.replace(/\.[ct]sv$/i, "") + ".jsonl",
    convert: ({ delimiter = DEFAULT_DELIMITER }, chunks) =>
      toJsonLines(records(decode(chunks), delimiter)),
  },
};

/**
 * @param {Iterable<import("./csv.js").Row>} rows
 * @returns {Generator<string>}
 */
function* toJsonLines(rows) {
  /** @type {string[] | undefined} */
  let keys;
  for (const { fields, line } of rows) {
    if (!keys) {
      if (new Set(fields).size < fields.length) throw new BadInput("two columns have one name");
      keys = fields.map((name) => `${JSON.stringify(name)}:`);
    } else if (fields.length === keys.length) {
      // Not by way of an object, which would move a column such as `2027` to the front.
      yield `{${keys.map((key, index) => key + JSON.stringify(fields[index])).join()}}\n`;
    } else {
      const counts = `the header has ${keys.length} fields and this row ${fields.length}`;
      throw new BadInput(`line ${line}: ${counts}`);
    }
  }
}
