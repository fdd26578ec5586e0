// The WebSocket to the server, with a bounded number of reconnection attempts and detection of a stalled server.

const RECONNECT_DELAY_MS = 1000;
const MAX_RECONNECT_ATTEMPTS = 4;
const REPLY_TIMEOUT_MS = 2000;
// The server closes with this code, and a reason, when the page must not reconnect.
const FINAL_CLOSE_CODE = 4000;

export class Connection {
  #handlers;
  #socket;
  #attemptCount = 0;
  #pendingRequests = []; // Oldest first. The server replies to each once, in order.
  #replyTimer;
  isStalled = false;

  // `handlers` has onMessage(message), onStallChange(), onClose(reason) and onDisconnect({ isRetrying, unconfirmed }).
  constructor(handlers) {
    this.#handlers = handlers;
  }

  open() {
    this.#attemptCount = 0;
    this.#connect();
  }

  send(message) {
    this.#socket.send(JSON.stringify(message));
  }

  // Send a message that the server replies to.
  sendRequest(message) {
    this.send(message);
    if (this.#pendingRequests.push(message) === 1) this.#restartReplyTimer();
  }

  #connect() {
    this.#socket = new WebSocket(new URL("socket", location.href.replace(/^http/, "ws")));
    this.#socket.onmessage = ({ data }) => {
      this.#attemptCount = 0;
      this.#pendingRequests.shift();
      this.#restartReplyTimer();
      this.#handlers.onMessage(JSON.parse(data));
    };
    this.#socket.onclose = ({ code, reason }) => {
      const unconfirmed = this.#pendingRequests.splice(0);
      this.#restartReplyTimer();
      if (code === FINAL_CLOSE_CODE) return this.#handlers.onClose(reason);
      const isRetrying = this.#attemptCount++ < MAX_RECONNECT_ATTEMPTS;
      if (isRetrying) setTimeout(() => this.#connect(), RECONNECT_DELAY_MS);
      this.#handlers.onDisconnect({ isRetrying, unconfirmed });
    };
  }

  #restartReplyTimer() {
    clearTimeout(this.#replyTimer);
    this.#setStalled(false);
    if (this.#pendingRequests.length) this.#replyTimer = setTimeout(() => this.#setStalled(true), REPLY_TIMEOUT_MS);
  }

  #setStalled(isStalled) {
    if (isStalled === this.isStalled) return;
    this.isStalled = isStalled;
    this.#handlers.onStallChange();
  }
}
