// The page controls timing. It draws a frame when it is due and reports it, and the server then takes the
// next step. A feedback message names the displayed frame. The server side is controller.py.

import { Connection } from "./connection.js";
import { bindInput } from "./input.js";
import { drawPlot, formatNumber } from "./plot.js";

const SPEEDS = [0.5, 1, 2, 4, 6, 10, 15, 20, 30, 60];
const LAST_FRAME_MS = 1200;
const FIRST_FRAME_MS = 400;
// About half a display refresh, so that a frame is drawn at the refresh nearest to its due time.
const FRAME_TOLERANCE_MS = 8;
const PLOT_INTERVAL_MS = 250;
const MAX_LISTED_ACTIONS = 8;
const MAX_PIXELATED_WIDTH = 320;
const STATUS_LABELS = {
  connecting: "Connecting…", paused: "Paused", playing: "Learning", offline: "Offline", stopped: "Offline", ended: "Ended",
};
const STALL_BANNER = "evo teach is not responding. See its terminal. The session goes on when it responds.";

const getElement = (id) => document.getElementById(id);
const createElement = (name, textContent) => Object.assign(document.createElement(name), { textContent });

let state = "connecting"; // A key of STATUS_LABELS.
let bannerText = "";
let frameQueue = []; // Frames received and not yet drawn.
let currentFrame = null, drawnAt = 0, dueAt = 0, plottedAt = 0;
let scores = [], runningScores = [];
let continueCommand = "";

const isConnected = () => state === "paused" || state === "playing";
const getSpeed = () => SPEEDS[getElement("speed").value];
const getDisplaySeconds = () => (performance.now() - drawnAt) / 1000;

const MESSAGE_HANDLERS = { welcome: initializeSession, frame: enqueueFrame, stored: confirmFeedback, ended: showEnd };
const connection = new Connection({
  onMessage: (message) => MESSAGE_HANDLERS[message.type](message),
  onStallChange: showState,
  onClose: (reason) => state !== "ended" && showLastScreen("stopped", reason, "", {}),
  onDisconnect: handleDisconnect,
});

function initializeSession(session) {
  [frameQueue, currentFrame] = [[], null];
  ({ scores, runningScores, continueCommand } = session);
  document.title = getElement("title").textContent = session.title;
  getElement("advice").textContent = session.advice;
  getElement("actions").replaceChildren(...session.actions.map((name) => createElement("li", name)));
  getElement("actions").classList.toggle("compact", session.actions.length > MAX_LISTED_ACTIONS);
  showSpeed(SPEEDS.findLastIndex((speed) => speed <= Math.max(session.speed, SPEEDS[0])));
  showCounts(session);
  showScores();
  setState("paused", session.notice || "Press Start when you are ready.", "Start");
}

function handleDisconnect({ isRetrying, unconfirmed }) {
  if (state === "ended") return;
  if (unconfirmed.some((message) => message.type === "press")) showConfirmation("Your last feedback may not be stored.");
  if (isRetrying) return setState("offline", "The connection is lost; stored feedback is safe. Trying again…");
  showLastScreen(
    "stopped",
    "This link no longer works.",
    "If evo teach has restarted, open the new link that it printed in the terminal. Stored feedback is safe.",
    continueCommand ? { "If it has stopped, continue the session": continueCommand } : {},
  );
}

function showEnd({ error, weightsPath, commands }) {
  const location = weightsPath ? `The agent is saved in ${weightsPath}` : "The agent could not be saved.";
  showLastScreen("ended", "The session has ended.", [error, location].filter(Boolean).join("\n\n"), commands);
}

function showLastScreen(nextState, heading, text, commands) {
  getElement("last-heading").textContent = heading;
  getElement("last-text").textContent = text;
  getElement("commands").replaceChildren(
    ...Object.entries(commands).flatMap(([caption, command]) => [createElement("p", `${caption}:`), createElement("code", command)]));
  setState(nextState, "");
}

async function enqueueFrame(frame) {
  frameQueue.push(frame);
  const bytes = Uint8Array.from(atob(frame.picture), (character) => character.charCodeAt(0));
  frame.bitmap = await createImageBitmap(new Blob([bytes]));
}

function confirmFeedback(event) {
  showCounts(event);
  showConfirmation(`Stored “${event.feedback > 0 ? "good" : "bad"}” at step ${formatNumber(event.frame)}.`);
}

function onAnimationFrame(now) {
  requestAnimationFrame(onAnimationFrame);
  if (!isConnected() || !frameQueue[0]?.bitmap) return;
  if (currentFrame && (state !== "playing" || now < dueAt - FRAME_TOLERANCE_MS)) return;
  const frame = frameQueue.shift();
  // The first frame after connecting is the one that the server already counts as shown.
  if (currentFrame) reportFrame(frame);
  drawFrame(frame);
  // Keep a fixed frame rate, but do not catch up after a stall. `now` is the start of the refresh, and may precede a stall.
  dueAt = (drawnAt - dueAt > 2 * FRAME_TOLERANCE_MS ? drawnAt : dueAt) + getFrameDurationMs(frame);
}

function reportFrame(frame) {
  connection.sendRequest({ type: "drawn", frame: frame.number, after: getDisplaySeconds() });
  showBanner(frame.last ? `Episode ${frame.episode}: score ${formatNumber(frame.score)}` : "");
  if (frame.action === null) runningScores = [];
  runningScores.push(frame.score);
  if (frame.last) scores.push(frame.score);
  if (frame.last || performance.now() - plottedAt > PLOT_INTERVAL_MS) showScores();
}

function getFrameDurationMs(frame) {
  return Math.max(1000 / getSpeed(), frame.last ? LAST_FRAME_MS : frame.action === null ? FIRST_FRAME_MS : 0);
}

function drawFrame(frame) {
  const canvas = getElement("canvas"), { width, height } = frame.bitmap;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.classList.toggle("pixelated", width <= MAX_PIXELATED_WIDTH);
  canvas.getContext("2d").drawImage(frame.bitmap, 0, 0);
  frame.bitmap.close();
  [currentFrame, drawnAt] = [frame, performance.now()];
  [...getElement("actions").children].forEach((item, action) => item.classList.toggle("selected", action === frame.action));
  for (const key of ["episode", "score", "number"]) getElement(key).textContent = formatNumber(frame[key]);
}

function sendFeedback(value) {
  if (!isConnected() || !currentFrame) return;
  if (currentFrame.number === 0) return showConfirmation("Not counted: the agent has not moved yet.");
  connection.sendRequest({ type: "press", frame: currentFrame.number, feedback: value, after: getDisplaySeconds() });
  // Until the server confirms it, an earlier "Stored" must not seem to refer to this feedback.
  showConfirmation("");
  Object.assign(getElement("flash"), value > 0 ? { className: "good", textContent: "+1" } : { className: "bad", textContent: "−1" });
  getElement("flash").animate({ opacity: [1, 1, 0] }, 350);
}

function setState(nextState, banner, pauseLabel = nextState === "playing" ? "Pause" : "Resume") {
  [state, bannerText] = [nextState, banner];
  getElement("pause-label").textContent = pauseLabel;
  showState();
}

function showState() {
  const isLastScreen = state === "stopped" || state === "ended";
  document.body.dataset.state = connection.isStalled ? "stalled" : state;
  getElement("status").textContent = connection.isStalled ? "Stalled" : STATUS_LABELS[state];
  getElement("session").hidden = isLastScreen;
  getElement("last-screen").hidden = !isLastScreen;
  getElement("reconnect").hidden = state !== "stopped";
  for (const control of document.querySelectorAll("#finish, #session :is(button, input)")) control.disabled = !isConnected();
  if (!isConnected()) getElement("finish-dialog").close();
  showBanner(bannerText);
}

function showBanner(text) {
  bannerText = text;
  getElement("banner").textContent = connection.isStalled ? STALL_BANNER : text;
}

function showConfirmation(text) {
  getElement("confirmation").textContent = text;
}

function pause() {
  if (state !== "playing") return;
  setState("paused", "Paused");
  showScores();
}

function togglePause() {
  if (state === "paused") setState("playing", "");
  else pause();
}

function changeSpeed(indexOffset) {
  if (!isConnected()) return;
  showSpeed(getElement("speed").valueAsNumber + indexOffset);
  connection.send({ type: "speed", speed: getSpeed() });
  if (currentFrame) dueAt = drawnAt + getFrameDurationMs(currentFrame);
}

function showSpeed(index) {
  getElement("speed").value = index;
  getElement("speed-label").textContent = getElement("speed").ariaValueText = `${getSpeed()} step${getSpeed() === 1 ? "" : "s"}/s`;
}

function showCounts({ good, bad }) {
  getElement("good-count").textContent = formatNumber(good);
  getElement("bad-count").textContent = formatNumber(bad);
}

function showScores() {
  plottedAt = performance.now();
  drawPlot(getElement("running-plot"), runningScores, { firstX: 0, maxMarkers: 1 });
  getElement("episode-scores").hidden = !scores.length;
  if (scores.length) drawPlot(getElement("plot"), scores, { firstX: 1, maxMarkers: 60 });
  getElement("best").textContent = scores.length ? formatNumber(scores.reduce((a, b) => Math.max(a, b))) : "–";
}

bindInput({ sendFeedback, togglePause, changeSpeed });
getElement("pause").addEventListener("click", togglePause);
getElement("speed").addEventListener("input", () => changeSpeed(0));
getElement("finish").addEventListener("click", () => {
  pause();
  getElement("finish-dialog").showModal();
});
getElement("cancel-finish").addEventListener("click", () => getElement("finish-dialog").close());
getElement("confirm-finish").addEventListener("click", () => {
  getElement("finish-dialog").close();
  connection.sendRequest({ type: "finish" });
});
getElement("reconnect").addEventListener("click", () => {
  setState("connecting", "");
  connection.open();
});
document.addEventListener("visibilitychange", () => document.hidden && pause());

getElement("speed").max = SPEEDS.length - 1;
connection.open();
requestAnimationFrame(onAnimationFrame);
