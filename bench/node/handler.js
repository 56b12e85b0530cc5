export { noteLatency as default } from "./feed.js";
