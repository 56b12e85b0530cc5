/** All of a stream's bytes. `stream/consumers` would detach a buffer, after which V8 checks each access to any in that thread. */
export async function wholeOf(chunks: AsyncIterable<Uint8Array>): Promise<Buffer> {
  const all: Uint8Array[] = [];
  for await (const chunk of chunks) all.push(chunk);
  return Buffer.concat(all);
}
