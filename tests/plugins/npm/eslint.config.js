import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["node-host/writer/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { ignores: ["node-host/**"], languageOptions: { globals: { atob: "readonly", btoa: "readonly" } } },
  { files: ["node-host/**"], languageOptions: { globals: globals.nodeBuiltin } },
];
