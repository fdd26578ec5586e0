// The replay scene for an episode with rendered frames. It can switch to the trajectory of two features.

function createFrameScene(episode) {
  const image = html("img", { class: "frame", alt: "The environment at the selected step" });
  const path = createPathScene(episode);
  const choice = createChoice("scene", "View", ["frames", "trajectory"]);
  watchView("scene", ["scene"], () => {
    [image, path.element].forEach((element, index) => (element.hidden = index !== choice.getIndex()));
  });
  let shownFrame = null;
  return {
    element: html("div", {}, html("div", { class: "controls" }, choice.element), image, path.element),
    initialStep: 0,
    show(time) {
      path.show(time);
      // Frames are subsampled, so show the latest one that is not after `time`.
      const [, frame] = episode.frames.findLast(([step]) => step <= time) ?? episode.frames[0];
      if (frame !== shownFrame) image.src = `data:image/webp;base64,${frame}`;
      shownFrame = frame;
    },
  };
}
