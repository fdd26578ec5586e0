// The replay scene for Pong.

// In the units of `ball_x` and `ball_y`, which span the court from -1 to 1.
const PADDLE = { x: 0.82, width: 0.05, height: 0.2 };
const TRAIL_STEPS = 10;
// The screen's pixels are wider than tall.
const COURT = { width: 240, height: 180 };

const toCourtX = (x) => ((x + 1) * COURT.width) / 2;
const toCourtY = (y) => ((y + 1) * COURT.height) / 2;

function createPaddle(side) {
  const [width, height] = [(PADDLE.width * COURT.width) / 2, (PADDLE.height * COURT.height) / 2];
  return svg("rect", {
    class: side > 0 ? "paddle own" : "paddle",
    x: toCourtX(side * PADDLE.x) - width / 2,
    y: toCourtY(0) - height / 2,
    width,
    height,
    rx: 1.5,
  });
}

function createCourt(...marks) {
  const attributes = { class: "court", viewBox: `0 0 ${COURT.width} ${COURT.height}`, role: "img" };
  const net = svg("line", { class: "net", x1: toCourtX(0), x2: toCourtX(0), y2: COURT.height });
  return svg("svg", { ...attributes, "aria-label": "The replay" }, marks, net);
}

/** A scene has an `element`, an `initialStep`, and `show(time)`, where `time` is a fractional step. */
function createCourtScene({ features, steps, opponent }) {
  const { ball_x, ball_y, paddle_y, other_y, in_play, hit, other_hit, won, lost } =
    Object.fromEntries(features);
  const [own, other] = [createPaddle(1), createPaddle(-1)];
  const [ball, trail] = [svg("circle", { class: "ball", r: 3 }), svg("polyline", { class: "trail" })];
  const [score, returns] = [
    svg("text", { class: "score", x: toCourtX(0), y: 22 }),
    svg("text", { x: toCourtX(0.12), y: 173 }),
  ];
  const sides = [
    svg("text", { x: 6, y: 12 }, opponent === "self" ? "its copy" : opponent),
    svg("text", { x: COURT.width - 6, y: 12, "text-anchor": "end" }, "learner"),
  ];

  function show(time) {
    const step = Math.floor(time);
    const next = Math.min(step + 1, steps - 1);
    const interpolate = (values, to = next) => values[step] + (values[to] - values[step]) * (time - step);
    const sumToStep = (values) => values.slice(0, step + 1).reduce((sum, value) => sum + value, 0);
    // Out of play the ball's features are (0, 0), so do not interpolate towards them.
    const to = in_play[next] ? next : step;
    const position = [toCourtX(interpolate(ball_x, to)), toCourtY(interpolate(ball_y, to))];
    const trailPoints = [position];
    for (let past = step; past > step - TRAIL_STEPS && in_play[past]; past--) {
      trailPoints.push([toCourtX(ball_x[past]), toCourtY(ball_y[past])]);
    }
    setAttributes(ball, {
      cx: position[0],
      cy: position[1],
      visibility: in_play[step] ? "visible" : "hidden",
    });
    setAttributes(trail, { points: in_play[step] ? trailPoints.join(" ") : "" });
    setAttributes(own, { transform: `translate(0 ${toCourtY(interpolate(paddle_y)) - toCourtY(0)})` });
    setAttributes(other, { transform: `translate(0 ${toCourtY(interpolate(other_y)) - toCourtY(0)})` });
    score.textContent = `${sumToStep(lost)}\u2003${sumToStep(won)}`;
    returns.textContent = `returns: ${sumToStep(hit) + sumToStep(other_hit)}`;
  }

  return {
    element: createCourt(sides, score, returns, trail, own, other, ball),
    // Before the serve the court is empty.
    initialStep: in_play.indexOf(1) + TRAIL_STEPS,
    show,
  };
}
