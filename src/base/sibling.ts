/** The URL of a module that another starts as a thread or a process, whether they run as TypeScript or as built. */
export const sibling = (path: string, of: string): URL => new URL(path + of.slice(of.lastIndexOf(".")), of);
