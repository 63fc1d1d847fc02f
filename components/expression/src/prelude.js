// Gives expressions `$`, `$field` and `_param`, makes a missing field an error, and makes dates
// join to text as ISO 8601.
(() => {
  const { parse, stringify } = JSON;
  const { hasOwn, keys } = Object;
  const compiled = [];
  let params = {};
  let paramsText = "";
  let header = {};
  let headerText = "";

  const RealDate = Date;
  RealDate.now = () => new RealDate();
  RealDate.prototype.toString = RealDate.prototype.toISOString;

  const missing = (what, name, object) =>
    new ReferenceError(`there is no ${what} \`${name}\`; there are: ${keys(object).join(", ") || "none"}`);

  const guard = (value) => (typeof value === "object" && value !== null ? new Proxy(value, guards) : value);
  const guards = {
    get(object, name) {
      // JSON.stringify asks every object for toJSON.
      if (name in object || typeof name === "symbol" || name === "toJSON") return guard(object[name]);
      throw missing("field", name, object);
    },
  };

  const scope = new Proxy(
    {},
    {
      has: (_, name) => typeof name === "string" && (name[0] === "$" || name[0] === "_"),
      get(_, name) {
        if (typeof name === "symbol") return undefined;
        if (name === "$") return guard(header);
        const [what, object] = name[0] === "$" ? ["field", header] : ["parameter", params];
        const key = name.slice(1);
        if (hasOwn(object, key)) return guard(object[key]);
        throw missing(what, key, object);
      },
    },
  );

  // What JavaScript makes of a value that is not there when it joins it to text, and of a date
  // that a number was added to.
  const accidents = /undefined|UNDEFINED|null|NULL|NaN|\[object Object\]|\.\d{3}Z\d/g;

  function check(value, source) {
    if (value === undefined || typeof value === "function" || Number.isNaN(value)) {
      throw new TypeError(`the result is ${typeof value === "function" ? "a function" : value}`);
    }
    if (typeof value !== "string") return;
    for (const { 0: word, index } of value.matchAll(accidents)) {
      if (!isFromInput(value.toLowerCase(), index, word.length, source)) {
        const fault = word.startsWith(".") ? "a number joined to a date" : `\`${word}\` where a value is missing`;
        throw new TypeError(`the result \`${value}\` has ${fault}`);
      }
    }
  }

  // Whether the input has those letters as a word, or next to the same letter as in the result.
  // Only text counts: a field whose value is null is still a missing value.
  function isFromInput(result, index, length, source) {
    const strings = `${headerText}${paramsText}`.match(/"(?:[^"\\]|\\.)*"/g) ?? [];
    const input = [source, ...strings].join().toLowerCase();
    const isLetter = (character) => /[a-z]/.test(character ?? "");
    const word = result.slice(index, index + length);
    for (let at = input.indexOf(word); at >= 0; at = input.indexOf(word, at + 1)) {
      const [before, after] = [input[at - 1], input[at + length]];
      const sharesLetter = (own, other) => isLetter(own) && own === other;
      if (!isLetter(before) && !isLetter(after)) return true;
      if (sharesLetter(before, result[index - 1]) || sharesLetter(after, result[index + length])) return true;
    }
    return false;
  }

  return {
    setParams(json) {
      paramsText = json;
      params = parse(json);
    },
    setHeader(json) {
      headerText = json;
      header = parse(json);
    },
    compile(source) {
      let body = source.trimEnd();
      while (body.endsWith(";")) body = body.slice(0, -1).trimEnd();
      const build = new Function("scope", `with (scope) return () => { "use strict"; return (\n${body}\n); };`);
      compiled.push({ source, run: build(scope) });
    },
    evaluate(index) {
      const { source, run } = compiled[index];
      const value = run();
      check(value, source);
      return stringify(value);
    },
  };
})();
