// A GPU's code is a native library too. It also holds memory on the device, which must be given back.
import { PretickError } from "../../base/errors.ts";
import type { Artifact } from "../bundle.ts";
import { checkStatus, type EntryName } from "../executable.ts";
import { DEVICE_ENTRIES, DRIVER_ERROR } from "../manifest.ts";
import { NativeExecutable } from "./executable.ts";
import type { NativeBlock } from "./memory.ts";

type DeviceCall = (name: keyof typeof DEVICE_ENTRIES, memory?: NativeBlock) => number;

const forgotten = new FinalizationRegistry<() => void>((release) => release());

/** The library knows weights and streams by their addresses, so these functions keep both from being used again. */
function callsOn({ library, weights }: ReturnType<NativeExecutable["requireLoaded"]>): DeviceCall {
  let isLoaded = true;
  return (name, memory) => {
    if (!isLoaded) return 0;
    isLoaded = name !== "unload";
    return library.func(DEVICE_ENTRIES[name], "int32_t", ["void *", "void *"])(weights.address, memory?.address ?? 0n);
  };
}

const later = (call: DeviceCall, ...args: Parameters<DeviceCall>): (() => void) => call.bind(undefined, ...args);

export class GpuExecutable extends NativeExecutable {
  readonly #call: DeviceCall;

  constructor(artifact: Artifact) {
    super(artifact);
    const loaded = this.requireLoaded();
    this.#call = callsOn(loaded);
    const status = this.#call("open");
    if (status > 0) {
      const name: string = loaded.library.func(DRIVER_ERROR, "const char *", [])();
      this.unload();
      throw new PretickError(`${this.manifest.failures[status - 1]}${name && ` (${name})`}`);
    }
    forgotten.register(this, later(this.#call, "unload"));
  }

  override bind(name: EntryName, memory: NativeBlock): () => number {
    // Only a stream binds this one.
    if (name === "reset") forgotten.register(memory, later(this.#call, "close", { ...memory }));
    return super.bind(name, memory);
  }

  fetch(memory: NativeBlock): void {
    this.requireLoaded();
    checkStatus(this.#call("fetch", memory), this.manifest);
  }

  override unload(): void {
    this.#call("unload");
    super.unload();
  }
}
