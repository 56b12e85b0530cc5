/** The builds of one model for the input shapes that were used last. Others are left to the garbage collector. */
export class ShapeCache<Built> {
  readonly #capacity: number;
  /** In order of last use. */
  readonly #builds = new Map<string, Promise<Built>>();

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /** Callers with the same key share one build. One that fails is forgotten, so the next caller tries again. */
  get(key: string, build: () => Promise<Built>): Promise<Built> {
    const built = this.#builds.get(key) ?? this.#forgetOnFailure(key, build());
    this.#builds.delete(key);
    this.#builds.set(key, built);
    const [oldest] = this.#builds.keys();
    if (this.#builds.size > this.#capacity) this.#builds.delete(oldest);
    return built;
  }

  clear(): void {
    this.#builds.clear();
  }

  #forgetOnFailure(key: string, built: Promise<Built>): Promise<Built> {
    built.catch(() => this.#builds.get(key) === built && this.#builds.delete(key));
    return built;
  }
}
