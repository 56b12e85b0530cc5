/** What the reader has chosen. It is kept in the address, so that it can be passed on and survives a reload. */
export interface ViewChoice {
  /** Words that each row of the table of nodes must have. */
  readonly find: string;
  /** The name of the node that is open. */
  readonly node: string;
}

/** The server's answer to each of the page's requests. */
export interface ViewReply {
  /** Missing until the fleet has been seen. */
  readonly view?: { readonly title: string; readonly markup: string; readonly ageMillis: number };
  /** Why there is nothing newer. */
  readonly outage?: string;
}

export function parseChoice(query: string): ViewChoice {
  const parameters = new URLSearchParams(query);
  return { find: parameters.get("find") ?? "", node: parameters.get("node") ?? "" };
}

/** It is never empty, since a link to an empty fragment scrolls to the top. */
export const printChoice = ({ find, node }: ViewChoice): string =>
  new URLSearchParams(node ? { find, node } : { find }).toString();
