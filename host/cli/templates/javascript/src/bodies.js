// Runs a transform on one body, with the host's streams as iterators.

import { validating } from "howdah:plugin/job@0.1.0";

import { startOfLastCharacter, toBytes, toText } from "./utf8.js";

/** @import { Body, Source } from "howdah:plugin/streams@0.1.0" */
/** @import { Error as Failure } from "howdah:plugin/types@0.1.0" */

/**
 * An operation that turns each body into another.
 * @typedef {object} Transform
 * @property {string} summary
 * @property {object} settingsSchema
 *   The host checks a step's settings against this JSON Schema, but fills in no defaults.
 * @property {(settings: any, chunks: Iterable<Uint8Array>) => Iterable<Uint8Array | string>} convert
 *   Yields the output, in which text is written as UTF-8. It throws `BadInput` for bad input.
 * @property {(name: string) => string} [rename] The output's file name, given the input's.
 */

const CHUNK_BYTES = 256 * 1024;
// A validation run cuts a body off here, which is no fault of the file's.
const PREVIEW_BYTES = 1 << 20;

export class BadInput extends Error {}

/**
 * UTF-8 as pieces of text. A character may span chunks, and a byte order mark is kept.
 * @param {Iterable<Uint8Array>} chunks
 * @returns {Generator<string>}
 */
export function* decode(chunks) {
  let held = new Uint8Array();
  for (const chunk of chunks) {
    const bytes = new Uint8Array(held.length + chunk.length);
    bytes.set(held);
    bytes.set(chunk, held.length);
    const end = startOfLastCharacter(bytes);
    held = bytes.slice(end);
    yield checkedText(bytes.subarray(0, end));
  }
  yield checkedText(held);
}

/** @param {Uint8Array} bytes */
function checkedText(bytes) {
  try {
    return toText(bytes);
  } catch (thrown) {
    throw thrown instanceof URIError ? new BadInput("it is not UTF-8 text") : thrown;
  }
}

/**
 * The host's error, if that is what was thrown.
 * @param {any} thrown
 * @returns {Failure | undefined}
 */
export function hostFailure(thrown) {
  return thrown?.payload;
}

class Input {
  length = 0;
  hasEnded = false;
  /** @type {Failure | undefined} */
  failure;

  /** @param {Source | undefined} source */
  constructor(source) {
    this.source = source;
  }

  /** @returns {Uint8Array} Empty at the end. */
  read() {
    try {
      const chunk = this.source?.read(CHUNK_BYTES) ?? new Uint8Array();
      this.length += chunk.length;
      this.hasEnded = chunk.length === 0;
      return chunk;
    } catch (thrown) {
      this.failure = hostFailure(thrown);
      throw thrown;
    }
  }

  *[Symbol.iterator]() {
    for (let chunk; (chunk = this.read()).length > 0; ) yield chunk;
  }

  wasCut() {
    return this.hasEnded && this.length >= PREVIEW_BYTES && validating();
  }
}

/**
 * Gathers text into chunks, since a call to the host for each line would be slow.
 * @param {Iterable<Uint8Array | string>} pieces
 * @returns {Generator<Uint8Array>}
 */
function* encode(pieces) {
  let text = "";
  for (const piece of pieces) {
    const isText = typeof piece === "string";
    if (isText) text += piece;
    if (!isText || text.length >= CHUNK_BYTES) {
      yield toBytes(text);
      text = "";
    }
    if (!isText) yield piece;
  }
  yield toBytes(text);
}

/**
 * Writes the new body, and answers the error that it must end with, if any.
 * @param {Transform} transform
 * @param {{ name: string, settings: object }} request
 * @param {Source | undefined} source
 * @param {Body} body
 * @returns {Failure | undefined}
 */
export function convert(transform, { name, settings }, source, body) {
  const input = new Input(source);
  /** @type {Failure | undefined} */
  let fault;
  try {
    for (const bytes of encode(transform.convert(settings, input))) {
      for (let start = 0; start < bytes.length; start += CHUNK_BYTES) {
        body.write(bytes.subarray(start, start + CHUNK_BYTES));
      }
    }
    // Only its end tells whether the input was sound.
    while (input.read().length > 0);
  } catch (thrown) {
    if (!(thrown instanceof BadInput)) {
      // Left uncaught it would be a trap, which carries no text.
      const [message, resolution] = [`${name}: ${thrown}`, "Tell the plugin's author."];
      fault = hostFailure(thrown) ?? { kind: "plugin-failed", message, resolution };
    } else if (!input.wasCut()) {
      const resolution = "Correct the file, or keep it from this step with `when`.";
      fault = { kind: "invalid", message: `${name}: ${thrown.message}`, resolution };
    }
  }
  // The input's error counts even if the transform swallowed it. It is passed on unchanged, so
  // that the host knows it and does not report it a second time.
  return input.failure ?? fault;
}
