export { noteLatency as default } from "./node-feed.js";
