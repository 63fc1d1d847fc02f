// Reads CSV from pieces of text that may be cut anywhere.

import { BadInput } from "./bodies.js";

/** @typedef {{ fields: string[], line: number }} Row `line` is where it ends. */

// Without a bound, a quote that is never closed would pull the whole file into memory.
const MAX_FIELD_LENGTH = 16 << 20;

/**
 * The rows, without blank lines. A line ends in LF, CRLF or CR.
 * @param {Iterable<string>} pieces
 * @param {string} delimiter
 * @returns {Generator<Row>}
 */
export function* records(pieces, delimiter) {
  /** @type {"start" | "plain" | "quoted" | "after-quote"} */
  let state = "start";
  /** @type {string[]} */
  let fields = [];
  let [field, line, previous] = ["", 1, ""];

  for (const token of tokens(pieces, delimiter)) {
    const isLineBreak = token === "\n" || token === "\r";
    if (state === "quoted") {
      if (token === '"') state = "after-quote";
      else field += token;
    } else if (isLineBreak) {
      if (state !== "start" || fields.length > 0) yield { fields: [...fields, field], line };
      fields = [];
      field = "";
      state = "start";
    } else if (token === delimiter) {
      fields.push(field);
      field = "";
      state = "start";
    } else if (token === '"' && state !== "plain") {
      if (state === "after-quote") field += token;
      state = "quoted";
    } else if (state === "after-quote") {
      throw new BadInput(`line ${line}: there is text after a closing quote`);
    } else {
      field += token;
      state = "plain";
    }
    if (field.length > MAX_FIELD_LENGTH) throw new BadInput(`line ${line}: a field is too long`);
    if (isLineBreak && previous + token !== "\r\n") line += 1;
    previous = token;
  }

  if (state === "quoted") throw new BadInput("it ends inside a quoted field");
  if (state !== "start" || fields.length > 0) yield { fields: [...fields, field], line };
}

/**
 * Each quote, delimiter, CR and LF by itself, and the runs of text between them.
 * @param {Iterable<string>} pieces
 * @param {string} delimiter
 * @returns {Generator<string>}
 */
function* tokens(pieces, delimiter) {
  const special = `"\\r\\n\\u{${delimiter.codePointAt(0)?.toString(16)}}`;
  const pattern = new RegExp(`[${special}]|[^${special}]+`, "gu");
  let isAtStart = true;
  for (const piece of pieces) {
    yield* (isAtStart ? piece.replace(/^\uFEFF/, "") : piece).match(pattern) ?? [];
    isAtStart &&= piece === "";
  }
}
