import js from "@eslint/js";

const MARKUP = ["innerHTML", "insertAdjacentHTML", "write"];

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the browser's and Node's globals, and checks this.
      "no-undef": "off",
      eqeqeq: "error",
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
    },
  },
  {
    files: ["page/**"],
    rules: {
      "no-restricted-properties": ["error", ...MARKUP.map((property) => ({ property, message: "Names must stay text." }))],
    },
  },
];
