"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const tensors = new Map(data.tensors.map((tensor) => [tensor.id, tensor]));
const lines = new Map();  // by place, which is "FILE:LINE" in numbers
const edges = [];

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// Users' text only ever becomes text nodes.
function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function onChoice(element, action) {
  element.setAttribute("tabindex", 0);
  element.setAttribute("role", "button");
  element.addEventListener("click", action);
  element.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    action();
  });
}

// A stored tensor belongs to the kernel that writes it, and a virtual one to those of its readers.
function link() {
  data.tensors.forEach((tensor, order) => Object.assign(tensor, { order, sources: [], readers: [] }));
  for (const to of data.tensors) {
    for (const from of to.inputs.filter((id) => tensors.has(id)).map((id) => tensors.get(id))) {
      const isBackward = from.order >= to.order;
      edges.push({ from, to, isBackward });
      if (isBackward) continue;
      to.sources.push(from);
      from.readers.push(to);
    }
  }
  for (const tensor of [...data.tensors].reverse()) {
    const isOfReader = (kernel) => tensor.readers.some((reader) => reader.kernels.includes(kernel));
    const writers = data.kernels.filter((kernel) => kernel.writes.includes(tensor.id));
    const ofItsStatement = data.kernels.filter(
      (kernel) => kernel.statements.some((places) => `${places}` === `${tensor.places}`));
    const choices = tensor.kind === "input" ? [data.kernels.filter(isOfReader)]
                                            : [writers, ofItsStatement.filter(isOfReader), ofItsStatement];
    tensor.kernels = choices.find((kernels) => kernels.length > 0) ?? data.kernels.filter(isOfReader);
  }
}

function kernelsAt(key) {
  return data.kernels.filter((kernel) => kernel.statements.flat().includes(key));
}

function choose({ kernels, chosen, status, shown }) {
  for (const element of document.querySelectorAll(".chosen, .related")) element.classList.remove("chosen", "related");
  const isInvolved = (tensor) => tensor.kernels.some((kernel) => kernels.includes(kernel));
  for (const kernel of kernels) {
    kernel.element.classList.add("chosen");
    for (const place of kernel.statements.flat()) lines.get(place)?.classList.add("related");
  }
  for (const tensor of data.tensors.filter(isInvolved)) tensor.element.classList.add("related");
  for (const edge of edges.filter((each) => isInvolved(each.to))) edge.element.classList.add("related");
  for (const element of chosen) element?.classList.add("chosen");
  byId("status").textContent = status;
  kernels[0]?.element.scrollIntoView({ block: "start" });
  for (const element of shown) element?.scrollIntoView({ block: "nearest", inline: "center" });
}

function describe(tensor) {
  return `${tensor.name}: ${tensor.type}, ${tensor.kind}${tensor.reason && "; " + tensor.reason}`;
}

function chooseTensor(tensor) {
  const rows = tensor.places.map((place) => lines.get(place));
  choose({ kernels: tensor.kernels, chosen: [tensor.element, ...rows], status: describe(tensor), shown: rows });
}

function chooseLine(key) {
  const defined = definedAt(key);
  const kernels = data.kernels.filter(
    (kernel) => kernelsAt(key).includes(kernel) || defined.some((tensor) => tensor.kernels.includes(kernel)));
  const elements = defined.map((tensor) => tensor.element);
  const names = kernels.map((kernel) => kernel.name).join(", ");
  const status = [...defined.slice(-1).map(describe), `Computed in ${names || "no kernel"}`];
  choose({ kernels, chosen: [lines.get(key), ...elements], status: status.join(". "), shown: elements.slice(-1) });
}

function chooseKernel(kernel) {
  const written = data.tensors.filter((tensor) => kernel.writes.includes(tensor.id));
  choose({
    kernels: [kernel],
    chosen: [],
    status: `${kernel.name} computes ${counted(kernel.statements.length, "statement")}`,
    shown: [lines.get(kernel.statements[0]?.at(-1)), written[0]?.element],
  });
}

function definedAt(key) {
  return data.tensors.filter((tensor) => tensor.kind !== "input" && tensor.places.includes(key));
}

// The program's own file in full, and of a module the paragraphs that it uses.
function showSource() {
  data.files.forEach(({ path, text }, file) => {
    add(byId("source"), "h2", {}, path);
    let line = 0;
    for (const paragraph of text.replaceAll("\r", "").trimEnd().split("\n\n")) {
      const rows = [...paragraph.split("\n"), ""].map((row) => ({ row, line: ++line, key: `${file}:${line}` }));
      const isUsed = ({ key }) => kernelsAt(key).length > 0 || definedAt(key).length > 0;
      if (file > 0 && !rows.some(isUsed)) continue;
      for (const each of rows) {
        const element = add(byId("source"), "div", { class: "line", "data-number": each.line }, each.row);
        lines.set(each.key, element);
        if (isUsed(each)) onChoice(element, () => chooseLine(each.key));
      }
    }
  });
}

function showKernels() {
  data.kernels.forEach((kernel, number) => {
    kernel.element = add(byId("kernels"), "article", { class: "kernel" });
    onChoice(add(kernel.element, "h2", {}, `${number + 1}. ${kernel.name}: ${kernel.family}`), () => chooseKernel(kernel));
    add(kernel.element, "p", {}, kernel.work);
    kernel.variants.forEach(({ when, code }, place) => {
      const details = add(kernel.element, "details", place === 0 ? { open: "" } : {});
      add(details, "summary", {}, when);
      add(details, "pre", {}, code);
    });
  });
}

// Each tensor stands right of all that it reads, and a source just left of its first reader.
function arrangeInColumns() {
  for (const tensor of data.tensors) tensor.column = Math.max(0, ...tensor.sources.map((each) => each.column + 1));
  for (const tensor of [...data.tensors].reverse().filter((each) => each.readers.length > 0)) {
    tensor.column = Math.min(...tensor.readers.map((each) => each.column - 1));
  }
  const columns = [];
  const put = (item) => (columns[item.column] ??= []).push(item);
  data.tensors.forEach(put);
  // An edge that passes columns keeps a lane in each, which the edges of its tensor share.
  for (const tensor of data.tensors) {
    tensor.lanes = [];
    const last = Math.max(...tensor.readers.map((each) => each.column));
    for (let column = tensor.column + 1; column < last; ++column) {
      tensor.lanes.push({ column, sources: [tensor.lanes.at(-1) ?? tensor] });
      put(tensor.lanes.at(-1));
    }
  }
  return columns.filter(Boolean);
}

function showGraph() {
  const height = 36, gap = 10, lane = 2, across = 34, character = 7.3, margin = 14;
  const columns = arrangeInColumns();
  const heightOf = (item) => (item.name === undefined ? lane : height);
  const widthOf = (item) => (item.name === undefined ? 0 : Math.max(item.name.length, item.type.length) * character + 16);
  const extentOf = (column) => column.reduce((sum, item) => sum + heightOf(item) + gap, -gap);
  const tallest = Math.max(0, ...columns.map(extentOf));
  const middle = margin + tallest / 2;
  const arrivalOf = (from, to) => from.lanes?.[to.column - from.column - 2] ?? from;
  const pull = (item) => item.sources.reduce((sum, from) => sum + arrivalOf(from, item).y, 0) / item.sources.length || Infinity;

  let x = margin;
  for (const column of columns) {
    const width = Math.max(...column.map(widthOf));
    let y = middle - extentOf(column) / 2;
    for (const item of column.sort((a, b) => pull(a) - pull(b) || 0)) {
      Object.assign(item, { x, width, y: y + heightOf(item) / 2 });
      y += heightOf(item) + gap;
    }
    x += width + across;
  }

  const graph = byId("graph");
  graph.setAttribute("width", x - across + margin);
  graph.setAttribute("height", tallest + 3 * margin);
  const bend = (to, before) => `C ${to.x - across / 2} ${before.y} ${to.x - across / 2} ${to.y} ${to.x} ${to.y}`;
  for (const edge of edges) {
    const { from, to } = edge;
    const stops = [from, ...from.lanes.slice(0, to.column - from.column - 1), to];
    const path = edge.isBackward
      ? `M ${from.x + from.width / 2} ${from.y} V ${tallest + 2 * margin} H ${to.x + to.width / 3} V ${to.y}`
      : `M ${from.x} ${from.y} ` + stops.slice(1).map((stop, k) => `h ${stops[k].width} ${bend(stop, stops[k])}`).join(" ");
    edge.element = add(graph, "path", { d: path, class: edge.isBackward ? "backward" : "" });
  }
  for (const tensor of data.tensors) {
    tensor.element = add(graph, "g", { class: tensor.kind, transform: `translate(${tensor.x} ${tensor.y})` });
    add(tensor.element, "rect", { y: -height / 2, width: tensor.width, height, rx: 6 });
    add(tensor.element, "text", { x: tensor.width / 2, y: -3 }, tensor.name);
    add(tensor.element, "text", { x: tensor.width / 2, y: 12 }, tensor.type);
    onChoice(tensor.element, () => chooseTensor(tensor));
  }
}

document.title = byId("title").textContent = `${data.name} on ${data.target}: ${counted(data.kernels.length, "kernel")}`;
link();
showSource();
showKernels();
showGraph();
