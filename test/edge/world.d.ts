import type { Feed, Market } from "../../src/market/index.ts";

export function worldOf(seed: number): (market?: Market, conditions?: { regime?: number; size?: number }) => number;
export function worldFeed(file: string, seed: number): Feed;
