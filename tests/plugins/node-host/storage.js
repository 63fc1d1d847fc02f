// As much of `streams` and `storage` as `writer.write` needs for whole files on the local disk.

import fs from "node:fs";
import path from "node:path";

/** @import { Place, UploadOptions } from "./writer/interfaces/howdah-plugin-storage.js" */
/** @import { ErrorKind } from "./writer/interfaces/howdah-plugin-types.js" */

/**
 * jco hands the `payload` of what is thrown to the plugin, as the error of a `result`.
 * @param {ErrorKind} kind
 * @param {string} message
 */
export function failure(kind, message) {
  return Object.assign(new Error(message), { payload: { kind, message, resolution: "" } });
}

/**
 * @template T
 * @param {() => T} action
 */
function onDisk(action) {
  try {
    return action();
  } catch (thrown) {
    const { code, message } = /** @type {NodeJS.ErrnoException} */ (thrown);
    throw failure(code === "EEXIST" ? "already-exists" : "other", message);
  }
}

export class Source {
  position = 0;

  /** @param {string} file */
  constructor(file) {
    this.descriptor = fs.openSync(file, "r");
  }

  /** @param {number} max */
  peek(max) {
    const buffer = new Uint8Array(Math.min(max, 1 << 16));
    const length = onDisk(() => fs.readSync(this.descriptor, buffer, { position: this.position }));
    return buffer.subarray(0, length);
  }

  /** @param {number} max */
  read(max) {
    const chunk = this.peek(max);
    this.position += chunk.length;
    return chunk;
  }

  atEnd() {
    return this.peek(1).length === 0;
  }

  [Symbol.dispose]() {
    fs.closeSync(this.descriptor);
  }
}

export class Upload {
  length = 0n;

  /**
   * @param {string} file
   * @param {UploadOptions} options
   */
  constructor(file, options) {
    this.file = file;
    this.options = options;
    this.staged = path.join(path.dirname(file), `.${crypto.randomUUID()}.tmp`);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    this.descriptor = fs.openSync(this.staged, "wx");
    if (options.mode.tag === "exact") fs.fchmodSync(this.descriptor, options.mode.val);
  }

  /**
   * @param {Place} at
   * @param {UploadOptions} options
   */
  static open(at, options) {
    return onDisk(() => new Upload(at.location, options));
  }

  /** @param {Uint8Array} bytes */
  write(bytes) {
    onDisk(() => fs.writeFileSync(this.descriptor, bytes));
    this.length += BigInt(bytes.length);
  }

  /**
   * @param {Source} source
   * @param {bigint} limit
   */
  splice(source, limit) {
    const start = this.length;
    for (let chunk; (chunk = source.read(Number(start + limit - this.length))).length > 0; ) {
      this.write(chunk);
    }
    return this.length - start;
  }

  /** @param {Upload} upload */
  static commit(upload) {
    // A link, unlike a rename, fails if the name is taken.
    const publish = upload.options.condition === "if-absent" ? fs.linkSync : fs.renameSync;
    try {
      onDisk(() => publish(upload.staged, upload.file));
      return upload.length;
    } finally {
      upload[Symbol.dispose]();
    }
  }

  [Symbol.dispose]() {
    fs.closeSync(this.descriptor);
    fs.rmSync(this.staged, { force: true });
  }
}

/** @param {Place} at */
export function resolve(at) {
  return path.resolve(at.location);
}
