// UTF-8 by way of the engine's own functions. It has no TextDecoder, and a loop would be slow.

/**
 * Throws a URIError unless `bytes` are whole, valid characters.
 * @param {Uint8Array} bytes
 */
export function toText(bytes) {
  return decodeURIComponent(escape(atob(bytes.toBase64())));
}

/** @param {string} text */
export function toBytes(text) {
  return Uint8Array.fromBase64(btoa(unescape(encodeURIComponent(text.toWellFormed()))));
}

/**
 * Where the last character starts, which the next chunk may go on with.
 * @param {Uint8Array} bytes
 */
export function startOfLastCharacter(bytes) {
  const earliest = Math.max(bytes.length - 4, 0);
  let start = Math.max(bytes.length - 1, 0);
  while (start > earliest && (bytes[start] & 0xc0) === 0x80) start -= 1;
  return start;
}
