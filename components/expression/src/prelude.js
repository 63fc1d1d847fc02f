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

  // What JavaScript makes of a value that is not there when it joins it to text.
  const accidents = ["undefined", "null", "NaN", "[object Object]"];

  function check(value, source) {
    if (value === undefined || typeof value === "function" || Number.isNaN(value)) {
      throw new TypeError(`the result is ${typeof value === "function" ? "a function" : value}`);
    }
    if (typeof value !== "string") return;
    for (const word of accidents) {
      if (value.includes(word) && !isInInput(word, source)) {
        throw new TypeError(`the result \`${value}\` has \`${word}\` where a value is missing`);
      }
    }
  }

  // Only text counts: a field whose value is null is still a missing value.
  function isInInput(word, source) {
    const strings = `${headerText}${paramsText}`.match(/"(?:[^"\\]|\\.)*"/g) ?? [];
    return [source, ...strings].join().toLowerCase().includes(word.toLowerCase());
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
      const body = source.replace(/[\s;]+$/, "");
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
