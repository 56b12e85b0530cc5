export type Side = -1 | 0 | 1;

export const sideOf = (score: number, threshold: number): Side => (score > threshold ? 1 : score < -threshold ? -1 : 0);
