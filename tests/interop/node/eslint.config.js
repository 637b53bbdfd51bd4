import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

const testRunner = { from: "package", package: "node:test", name: "test" };

export default defineConfig({
  files: ["*.ts"],
  extends: [js.configs.recommended, typescript.configs.recommendedTypeChecked],
  languageOptions: { parserOptions: { projectService: true } },
  rules: { "@typescript-eslint/no-floating-promises": ["error", { allowForKnownSafeCalls: [testRunner] }] },
});
