/** Each pipeline's name, with its file where another has that name too, and with a number where that is not enough. */
export function distinctNames(pipelines: readonly { readonly name: string; readonly path: string }[]): string[] {
  const taken = new Set<string>();
  return pipelines.map(({ name, path }) => {
    const wanted = pipelines.some((other) => other.name === name && other.path !== path) ? `${name} (${path})` : name;
    let chosen = wanted;
    for (let count = 2; taken.has(chosen); count++) chosen = `${wanted} #${count}`;
    taken.add(chosen);
    return chosen;
  });
}
