// No observer runs during printing, so apply the paper's layout and colors first, and draw every plot.

addEventListener("beforeprint", () => {
  document.documentElement.classList.add("printing");
  // Paper does not scroll, so shrink each table that is still too wide.
  for (const container of document.querySelectorAll(".scroll")) {
    container.style.setProperty("--print-zoom", 1);
    const { clientWidth, scrollWidth } = container;
    if (scrollWidth > clientWidth) container.style.setProperty("--print-zoom", clientWidth / scrollWidth);
  }
  listPlots().forEach(drawPlot);
});

addEventListener("afterprint", () => {
  document.documentElement.classList.remove("printing");
  listPlots().forEach(invalidatePlot);
});
