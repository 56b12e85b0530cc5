// `ws` does the handshake and all that is rare. The usual message goes from the read buffer straight to its listener.
import { connect, isIP, type Socket, type TcpNetConnectOpts } from "node:net";
import { connect as connectSecurely } from "node:tls";
import WebSocket from "ws";

const READ_BYTES = 1 << 16;
/** Decoders may look a little past a message. */
const SLACK_BYTES = 128;
const NEWLINE = 0x0a;
/** The first byte of a text frame that is a whole message. */
const WHOLE_TEXT = 0x81;
const FINAL = 0x80;
const CONTROL = 0x08;
const CLOSE = 0x88;
/** A second byte with one of these is followed by the length, in two bytes or in eight. A greater one is masked. */
const LENGTH_16 = 126;
const LENGTH_64 = 127;
const MOST_HEADER_BYTES = 10;

/** The bytes are valid only during the call. */
export type MessageListener = (bytes: Buffer, start: number, end: number) => void;

const headerBytes = (second: number): number => (second === LENGTH_16 ? 4 : second === LENGTH_64 ? 10 : 2);

function payloadBytes(bytes: Buffer, at: number): number {
  const second = bytes[at + 1];
  if (second === LENGTH_16) return (bytes[at + 2] << 8) | bytes[at + 3];
  return second === LENGTH_64 ? Number(bytes.readBigUInt64BE(at + 2)) : second;
}

/** Splits a server's frames (RFC 6455) into the text messages that lie whole in one read, and the rest. */
export class FrameSplitter {
  readonly #onMessage: MessageListener;
  readonly #onOther: MessageListener;
  /** The header of the frame that is being passed on, which may come in pieces. */
  readonly #header = Buffer.alloc(MOST_HEADER_BYTES);
  #headerLength = 0;
  #payloadLeft = 0;
  #isInFragments = false;

  constructor(onMessage: MessageListener, onOther: MessageListener) {
    this.#onMessage = onMessage;
    this.#onOther = onOther;
  }

  take(bytes: Buffer, at: number, end: number): void {
    while (at < end) {
      const isBetweenMessages = this.#payloadLeft === 0 && this.#headerLength === 0 && !this.#isInFragments;
      if (isBetweenMessages && bytes[at] === WHOLE_TEXT && at + 4 <= end && bytes[at + 1] <= LENGTH_16) {
        const start = at + headerBytes(bytes[at + 1]);
        const next = start + payloadBytes(bytes, at);
        if (next <= end) {
          this.#onMessage(bytes, start, next);
          at = next;
          continue;
        }
      }
      const next = this.#skipFrame(bytes, at, end);
      this.#onOther(bytes, at, next);
      at = next;
    }
  }

  /** Returns where the present frame ends, or `end` if it goes on. */
  #skipFrame(bytes: Buffer, at: number, end: number): number {
    const header = this.#header;
    while (this.#payloadLeft === 0 && at < end) {
      header[this.#headerLength++] = bytes[at++];
      if (this.#headerLength < headerBytes(header[1])) continue;
      this.#headerLength = 0;
      if (!(header[0] & CONTROL)) this.#isInFragments = !(header[0] & FINAL);
      // No message counts after a close, or after a masked frame, which `ws` refuses.
      this.#payloadLeft = header[0] === CLOSE || header[1] > LENGTH_64 ? Infinity : payloadBytes(header, 0);
      break;
    }
    const count = Math.min(this.#payloadLeft, end - at);
    this.#payloadLeft -= count;
    return at + count;
  }
}

/** Listen to the result for all but messages. `onRead` comes before the messages of each read. */
export function openWebSocket(url: string, onMessage: MessageListener, onRead = (): void => {}): WebSocket {
  let socket: Socket;
  let isUpgraded = false;
  const passOn: MessageListener = (bytes, start, end) => socket.emit("data", Buffer.from(bytes.subarray(start, end)));
  const onWholeMessage: MessageListener = (bytes, start, end) => {
    if (webSocket.readyState === WebSocket.OPEN) onMessage(bytes, start, end);
  };
  const splitter = new FrameSplitter(onWholeMessage, passOn);
  const buffer = Buffer.alloc(READ_BYTES + SLACK_BYTES);
  const callback = (end: number): boolean => {
    onRead();
    buffer[end] = 0;
    let at = 0;
    // Line by line, since the first frames may come in one read with the handshake.
    while (!isUpgraded && at < end) {
      const next = buffer.subarray(0, end).indexOf(NEWLINE, at) + 1 || end;
      passOn(buffer, at, next);
      at = next;
    }
    splitter.take(buffer, at, end);
    return true;
  };
  const createConnection = ({ host = "", port }: TcpNetConnectOpts): Socket => {
    const options = { host, port, onread: { buffer: buffer.subarray(0, READ_BYTES), callback } };
    socket = /^(wss|https):/i.test(url)
      ? connectSecurely({ ...options, servername: isIP(host) ? "" : host })
      : connect(options);
    return socket;
  };
  const webSocket = new WebSocket(url, {
    perMessageDeflate: false,
    createConnection: createConnection as typeof connect,
  });
  return webSocket
    .on("open", () => {
      isUpgraded = true;
    })
    .on("message", (bytes: Buffer) => onMessage(bytes, 0, bytes.length));
}
