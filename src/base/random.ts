import { uniformFloat64 } from "pure-rand/distribution/uniformFloat64";
import { xoroshiro128plus } from "pure-rand/generator/xoroshiro128plus";

/** Numbers from 0 up to 1, the same for the same seed, so that a replay or a build can be repeated. */
export function seededUniform(seed: number): () => number {
  const generator = xoroshiro128plus(seed);
  // Its first numbers still resemble the seed.
  generator.jump();
  return () => uniformFloat64(generator);
}
