// What is wrong with a page as the browser has laid it out, as a list of sentences.
() => {
  const faults = [];
  const shown = (element) => element.getClientRects().length > 0;
  const within = (inner, outer) =>
    inner.left >= outer.left - 1 && inner.right <= outer.right + 1 && inner.top >= outer.top - 1 && inner.bottom <= outer.bottom + 1;
  const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 3 && b.top < a.bottom - 3;

  if (document.documentElement.scrollWidth > innerWidth) faults.push("overflow: the page scrolls sideways");
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode;
    const card = node.parentElement.closest(".plot, td, th, dt, dd, section, body").getBoundingClientRect();
    for (const word of shown(node.parentElement) ? node.data.matchAll(/--[a-z-]+|[\p{L}\p{N}_.]+/gu) : []) {
      const range = new Range();
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      const pieces = [...range.getClientRects()].filter((piece) => piece.width > 0);
      const line = node.parentElement.closest("section, body").clientWidth - 60;
      const isBroken = pieces.some((piece) => piece.top > pieces[0].bottom - 2);
      if (isBroken && pieces.reduce((sum, piece) => sum + piece.width, 0) < line) faults.push(`broken word: ${word[0]}`);
      if (pieces.some((piece) => piece.left < card.left - 1 || piece.right > card.right + 1)) faults.push(`overflow: ${word[0]}`);
    }
  }
  for (const section of document.querySelectorAll("section")) {
    const title = section.querySelector("h2").textContent;
    if (section.scrollWidth > section.clientWidth) faults.push(`overflow: the card ${title}`);
    for (const plot of section.querySelectorAll(".plot")) {
      const frame = plot.querySelector(".frame").getBoundingClientRect();
      const isSeen = (mark) => {
        const [box, style] = [mark.getBoundingClientRect(), getComputedStyle(mark)];
        const paint = mark.tagName === "circle" ? style.fill : style.stroke;
        return box.width + box.height > 0 && paint !== "none" && within(box, plot.getBoundingClientRect());
      };
      const marks = [...plot.querySelectorAll("circle, .line, .cloud")];
      if (frame.width < 150 || frame.height < 150 || !marks.some(isSeen)) faults.push(`empty plot: ${title}`);
      const labels = [...plot.querySelectorAll("text")].filter(shown);
      const boxes = labels.map((label) => label.getBoundingClientRect());
      if (boxes.some((a, index) => boxes.slice(0, index).some((b) => meet(a, b)))) faults.push(`labels collide: ${title}`);
      const up = labels.filter((label) => label.matches(".up")).length;
      if (up < 2 || labels.length === up) faults.push(`too few ticks: ${title}`);
    }
    if ([...section.querySelectorAll(".track")].some((track) => track.clientWidth < 30)) faults.push(`no room for bars: ${title}`);
  }
  return faults;
}
