// The replay player: a scene, beside the per-step value of each reward term.

// Atari's 60 frames a second, at four frames a step.
const DEFAULT_STEPS_PER_SECOND = 15;
const SPEEDS = [0.25, 1, 2, 4];

function buildRewardFigure(values) {
  const limit = 1.2 * (computeMaxAbs(values) || 1);
  const buildTrace = (sign, color) => ({
    y: [...values, 0].map((value) => (sign * value > 0 ? value : 0)),
    mode: "lines",
    line: { color, shape: "hv", width: 0.6 },
    fill: "tozeroy",
    fillcolor: color,
  });
  const zeroLine = buildLineTrace([[0, values.length].map((x) => ({ x, y: 0 }))], {
    color: getColor("rule"),
    width: 1,
  });
  return {
    traces: [buildTrace(1, getColor("positive")), buildTrace(-1, getColor("negative")), zeroLine],
    layout: {
      margin: { t: 0, r: 0, b: 0, l: 0 },
      xaxis: { visible: false, range: [0, values.length] },
      yaxis: { visible: false, range: [-limit, limit] },
    },
    config: { staticPlot: true },
  };
}

/** Return a bar chart with one bar per step. Like a scene, it has an `element` and `show`. */
function createRewardRow({ kind, formula, values }, seek) {
  const playhead = html("div", { class: "playhead" });
  const strip = createPlot(`${formula}, by step`, () => buildRewardFigure(values), {
    onclick(event) {
      const box = strip.getBoundingClientRect();
      seek(Math.floor(((event.clientX - box.x) / box.width) * values.length));
    },
  });
  strip.append(playhead);

  const now = html("td", { class: "number" });
  const total = values.includes(null) ? null : values.reduce((sum, value) => sum + value, 0);
  const factors = formula.split(/(?=\*)/).map((factor) => [html("wbr"), factor]);
  const label = { total: "total reward", standard: "standard reward" }[kind] ?? html("code", {}, factors);
  return {
    element: html(
      "tr",
      { class: `${kind}-reward` },
      html("th", { scope: "row", title: formula }, label),
      html("td", { class: "strip" }, strip),
      now,
      // Rounded, or terms that cancel would leave a trace of floating-point error.
      html("td", { class: "number" }, formatSigned(total && Number(total.toFixed(9)))),
    ),
    show(time) {
      playhead.style.left = `${(100 * (time + 0.5)) / values.length}%`;
      now.textContent = formatSigned(values[Math.floor(time)]);
    },
  };
}

/** Attach the playback controls, and return the function that loads an episode. */
function initializePlayer() {
  const [button, slider] = [byId("replay-play"), byId("replay-step")];
  const speedLabels = SPEEDS.map((speed) => `${speed}×`);
  const speedChoice = createChoice("speed", "Speed", speedLabels, {
    values: SPEEDS,
    defaultIndex: 1,
    isMenu: true,
  });
  slider.after(speedChoice.element);
  let [views, steps, stepsPerSecond, time, frame] = [[], 1, DEFAULT_STEPS_PER_SECOND, 0, null];

  function show(when) {
    time = Math.max(0, Math.min(when, steps - 1));
    slider.value = Math.floor(time);
    byId("replay-position").textContent = `step ${Math.floor(time) + 1} of ${steps}`;
    for (const view of views) view.show(time);
  }

  function pause() {
    cancelAnimationFrame(frame);
    frame = null;
    button.textContent = "Play";
  }

  function play() {
    if (time >= steps - 1) show(0);
    let before = null;
    button.textContent = "Pause";
    frame = requestAnimationFrame(function advance(now) {
      const seconds = (now - (before ?? now)) / 1000;
      before = now;
      show(time + seconds * stepsPerSecond * SPEEDS[speedChoice.getIndex()]);
      if (time >= steps - 1) pause();
      else frame = requestAnimationFrame(advance);
    });
  }

  function seek(step) {
    pause();
    show(step);
  }

  button.onclick = () => (frame == null ? play() : pause());
  slider.oninput = () => seek(slider.valueAsNumber);
  return (episode, makeScene) => {
    const [scene, rows] = [makeScene(episode), episode.rewards.map((row) => createRewardRow(row, seek))];
    [views, steps] = [[scene, ...rows], episode.steps];
    stepsPerSecond = episode.stepsPerSecond ?? DEFAULT_STEPS_PER_SECOND;
    slider.max = steps - 1;
    byId("replay-scene").replaceChildren(scene.element);
    byId("replay-rewards").tBodies[0].replaceChildren(...rows.map((row) => row.element));
    show(frame == null ? scene.initialStep : 0);
  };
}

function showReplay({ id, spec, heatmap, episodes, note }, loadEpisode) {
  const isStandard = id === "standard";
  byId("replay-reward").className = `reward ${isStandard ? "standard" : "survivor"}`;
  byId("replay-reward").replaceChildren(
    isStandard ? html("span", {}, id) : createCandidateLink({ id }),
    createSpecText(spec),
  );
  byId("replay-note").textContent = note;
  byId("replay-episode").hidden = !episodes.length;
  byId("replay-heatmap").hidden = !heatmap;
  if (heatmap) showHeatmaps(heatmap);
  const opponents = episodes.map(({ opponent }) => opponent);
  const choice = opponents.length > 1 ? createChoice("opponent", "Against", opponents) : null;
  byId("replay-opponents").replaceChildren(choice?.element ?? "");
  watchView("episode", ["opponent"], () => {
    const episode = episodes[choice?.getIndex() ?? 0];
    if (!episode) return;
    loadEpisode(episode, heatmap ? createCourtScene : episode.frames ? createFrameScene : createPathScene);
  });
}

function initializeReplays() {
  const loadEpisode = initializePlayer();
  const choice = createChoice(
    "replay",
    "Goal",
    data.replays.map(({ goal, id }) => `${goal}: ${id}`),
  );
  byId("replay-survivors").append(choice.element);
  watchView("replay", ["replay"], () => showReplay(data.replays[choice.getIndex()], loadEpisode));
}

if (byId("replay")) initializeReplays();
