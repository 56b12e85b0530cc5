import type { Command } from "commander";

export function defineTrain(_program: Command): void {}
