"use strict";
// Draws the review page from the data that review.py puts in it. The user's text is only ever set as text.

const byId = (id) => document.getElementById(id);
const { rate, frames, clips, places } = JSON.parse(byId("data").textContent);
const COLOURS = ["#ff6a00", "#0a8cf0", "#00b383"];
const LEFT = 56, WAVE = 44, AXIS = 20; // the room for the frequency axis, waveform and time axis, in CSS pixels
const WINDOW_SECONDS = 0.006, RANGE_DB = 55, ROWS = 160, SHORTEST_PLAY = 0.005, WIDEST_VIEW = 3.5;

let current = null; // the place that is shown, with its sound and the times in view
let chosen = 0, player = null, playing = null;

function make(name, className, ...children) {
  const element = document.createElement(name);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

function phrase([before, text, after]) {
  const line = make("div", "", make("span", "context", before), " ", make("b", "", text || "\u2026"), " ");
  line.append(make("span", "context", after));
  line.dir = "auto";
  return line;
}

const reasonOf = (place) => (place.kind === "corrected" ? "corrected by hand" : place.reason);

const hasSeveral = clips.some((clip) => clip.recording !== clips[0].recording);
const rows = places.map((place, number) => {
  const { recording } = clips[place.clip], time = `${place.span[0].toFixed(2)} s`;
  const where = `${place.speaker}, ${recording}, ${time}`;
  const row = make(
    "tr", place.kind,
    make("td", "", String(number + 1)),
    make("td", "", phrase(place.words), make("div", "note why", reasonOf(place))),
    make("td", "", place.confidence?.toFixed(2) ?? ""),
    make("td", "note", make("div", "", place.speaker), make("div", "", hasSeveral ? `${recording}, ${time}` : time)),
  );
  row.lastChild.title = where;
  row.onclick = () => show(number, true);
  place.text = [place.words[1], where, place.kind, reasonOf(place)].join("\n").normalize().toLowerCase();
  return row;
});
rows.forEach((row) => byId("places").append(row));

// A clip is decoded at its own rate, so that no resampling comes between the samples and the spectrogram.
let decoded = {};
function soundOf(clip) {
  if (decoded.clip !== clip) {
    const text = atob(clip.sound), bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    decoded = { clip, sound: new OfflineAudioContext(1, 1, rate).decodeAudioData(bytes.buffer) };
  }
  return decoded.sound;
}

const shareOf = (time) => (time - current.start) / (current.end - current.start);
const peakOf = (samples) => samples.reduce((most, value) => Math.max(most, Math.abs(value)), 1e-3);

function samplesOf(...times) {
  return current.sound.getChannelData(0).subarray(...times.map((time) => Math.round((time - current.clip.start) * rate)));
}

function play(from, to) {
  if (!current) return;
  const { clip, sound, start, end } = current;
  [from, to] = to - from < SHORTEST_PLAY ? [start, end] : [Math.max(from, clip.start), Math.min(to, clip.start + sound.duration)];
  if (to <= from) return;
  const peak = peakOf(samplesOf(Math.min(from, start), Math.max(to, end)));
  player ??= new AudioContext();
  playing?.stop();
  const source = (playing = new AudioBufferSourceNode(player, { buffer: sound }));
  source.connect(new GainNode(player, { gain: 0.7 / peak })).connect(player.destination);
  source.start(0, Math.max(0, from - clip.start), to - from);
  source.onended = () => playing === source && (playing = null);
  const began = player.currentTime, { style } = byId("cursor");
  (function follow() {
    const time = Math.min(to, from + player.currentTime - began);
    style.display = playing && time >= current.start && time < current.end ? "block" : "none";
    style.left = `calc(${LEFT}px + (100% - ${LEFT}px) * ${shareOf(time)})`;
    if (playing === source) requestAnimationFrame(follow);
  })();
}

// A wide-band spectrogram of the differenced samples. The window is so short that a direct transform is quick.
function spectrogram(samples, columns, ceiling) {
  const length = Math.round(WINDOW_SECONDS * rate), levels = new Float32Array(ROWS * columns);
  const frame = new Float32Array(length), cosines = [], sines = [];
  for (let row = 0; row < ROWS; row++) {
    const step = (2 * Math.PI * ceiling * (1 - (row + 0.5) / ROWS)) / rate;
    const tapered = (wave) => frame.map((_, i) => wave(step * i) * Math.sin((Math.PI * (i + 0.5)) / length) ** 2);
    cosines.push(tapered(Math.cos));
    sines.push(tapered(Math.sin));
  }
  let loudest = -60;
  for (let column = 0; column < columns; column++) {
    const first = Math.round(((column + 0.5) * samples.length) / columns - length / 2);
    for (let i = 0; i < length; i++) frame[i] = samples[first + i] - 0.97 * samples[first + i - 1] || 0;
    for (let row = 0; row < ROWS; row++) {
      const cosine = cosines[row], sine = sines[row];
      let real = 0, imaginary = 0;
      for (let i = 0; i < length; i++) {
        real += frame[i] * cosine[i];
        imaginary += frame[i] * sine[i];
      }
      levels[row * columns + column] = 10 * Math.log10(real * real + imaginary * imaginary + 1e-20);
      loudest = Math.max(loudest, levels[row * columns + column]);
    }
  }
  const image = new ImageData(columns, ROWS), canvas = make("canvas");
  levels.forEach((level, at) => (image.data[4 * at + 3] = 245 * Math.max(0, 1 + (level - loudest) / RANGE_DB) ** 1.4));
  Object.assign(canvas, { width: columns, height: ROWS }).getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function drawAxes(pen, x, y, bottom, ceiling) {
  const { start, end } = current, pixels = x(end) - x(start);
  Object.assign(pen, { fillStyle: "#56606b", font: "11px system-ui, sans-serif", textBaseline: "middle" });
  pen.textAlign = "right";
  for (let hertz = 1000; hertz < ceiling; hertz += 1000) {
    pen.fillText(`${hertz / 1000} kHz`, LEFT - 8, y(hertz));
    pen.fillRect(LEFT - 4, y(hertz), 4, 1);
  }
  pen.textAlign = "center";
  const step = [0.1, 0.2, 0.5, 1, 2].find((each) => (each * pixels) / (end - start) > 70) ?? 5;
  for (let tick = Math.ceil(start / step); x(tick * step) < x(end) - 24; tick++) {
    pen.fillText(`${(tick * step).toFixed(1)} s`, x(tick * step), bottom + 12);
    pen.fillRect(x(tick * step), bottom, 1, 4);
  }
}

function drawWaveform(pen, width) {
  const { samples } = current, peak = peakOf(samples);
  pen.fillStyle = "#39434e";
  for (let column = 0; column < width; column++) {
    const part = samples.subarray((column * samples.length) / width, ((column + 1) * samples.length) / width + 1);
    const [high, low] = [Math.max(...part), Math.min(...part)].map((value) => (value * (WAVE / 2 - 2)) / peak);
    pen.fillRect(LEFT + column, WAVE / 2 - high, 1, Math.max(high - low, 0.5));
  }
}

function drawTracks(pen, x, y) {
  const { clip, start, end } = current;
  Object.assign(pen, { strokeStyle: "#fff", lineWidth: 1 });
  clip.tracks.forEach((track, formant) => {
    pen.fillStyle = COLOURS[formant];
    track.forEach((hertz, frame) => {
      const time = clip.start + frames[0] + frame * (frames[1] - frames[0]);
      if (!hertz || time < start || time > end) return;
      pen.beginPath();
      pen.arc(x(time), y(hertz), x(time + 0.01) - x(time) > 3.5 ? 2.1 : 1.5, 0, 2 * Math.PI);
      pen.stroke();
      pen.fill();
    });
  });
}

// A label that is too wide for its interval is made smaller, or turned on its side if that leaves more room.
function fitLabels() {
  const labels = [...byId("tiers").querySelectorAll("bdi")];
  const sizes = labels.map((label) => [label.offsetWidth, label.parentNode.clientWidth, label.parentNode.clientHeight]);
  labels.forEach(({ style }, at) => {
    const [length, width, height] = sizes[at], across = (width - 3) / length;
    const upright = Math.min((height - 2) / length, width / 12), isTurned = across < 0.7 && upright > across && length > 12;
    style.transform = `rotate(${isTurned ? -90 : 0}deg) scale(${Math.max(0.5, Math.min(1, isTurned ? upright : across))})`;
  });
}

function draw() {
  if (!current) return;
  const { place, samples, tiers, start, end } = current, canvas = byId("canvas"), pen = canvas.getContext("2d");
  const { clientWidth: width, clientHeight: height } = canvas, bottom = height - AXIS;
  const ceiling = Number(byId("ceiling").value), inner = Math.max(1, width - LEFT);
  const x = (time) => LEFT + inner * shareOf(time), y = (hertz) => bottom - ((bottom - WAVE) * hertz) / ceiling;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  pen.scale(devicePixelRatio, devicePixelRatio);
  const [left, right] = [Math.max(place.span[0], start), Math.min(place.span[1], end)].map(x);
  pen.fillStyle = "#ffe9a8";
  pen.fillRect(left, 0, Math.max(0, right - left), WAVE);
  pen.fillRect(left, bottom, Math.max(0, right - left), AXIS);
  pen.drawImage(spectrogram(samples, Math.min(inner, 1400), ceiling), LEFT, WAVE, inner, bottom - WAVE);
  drawWaveform(pen, inner);
  pen.fillStyle = "#1747b5";
  for (const tier of tiers.filter((each) => each.speaker === place.speaker)) {
    const thickness = tier.kind === "words" ? 2 : 1;
    for (const edge of new Set(tier.labels.flatMap((label) => label.slice(0, 2)))) {
      if (edge > start && edge < end) pen.fillRect(Math.round(x(edge) - thickness / 2), 0, thickness, bottom);
    }
  }
  pen.fillStyle = "#b3261e";
  if (right >= left && right - left < 2) pen.fillRect(left - 1, 0, 3, height);
  if (byId("tracks").checked) drawTracks(pen, x, y);
  drawAxes(pen, x, y, bottom, ceiling);
  fitLabels();
  canvas.onmousemove = ({ offsetX, offsetY }) => {
    const time = start + ((end - start) * (offsetX - LEFT)) / inner, hertz = (ceiling * (bottom - offsetY)) / (bottom - WAVE);
    const isInside = time >= start && hertz >= 0 && hertz <= ceiling;
    byId("pointer").value = isInside ? `${time.toFixed(3)} s, ${hertz.toFixed(0)} Hz` : "";
  };
}

function showTiers() {
  const { place, tiers, start, end } = current;
  byId("tiers").replaceChildren();
  let speaker = place.speaker;
  for (const tier of tiers) {
    const buttons = tier.labels.map(([from, to, text]) => {
      const isOwn = tier.speaker === place.speaker && (from + to) / 2 > place.span[0] && (from + to) / 2 < place.span[1];
      const button = make("button", isOwn ? "chosen" : "", make("bdi", "", text));
      const [left, right] = [Math.max(from, start), Math.min(to, end)].map(shareOf);
      Object.assign(button.style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
      button.title = `${text}: ${from.toFixed(3)} to ${to.toFixed(3)} s, ${Math.round(1000 * (to - from))} ms`;
      button.onclick = () => play(from, to);
      return button;
    });
    if (tier.speaker !== speaker) byId("tiers").append(make("div", "note", (speaker = tier.speaker)));
    byId("tiers").append(make("div", `tier ${tier.kind}`, make("span", "note", tier.kind), make("div", "", ...buttons)));
  }
}

// Show so many seconds from this time on, or as near to that as the clip has.
function look(from, seconds) {
  const { place, clip, sound } = current, last = clip.start + sound.duration;
  const start = Math.max(clip.start, Math.min(from, last - seconds)), end = Math.min(start + seconds, last);
  const tiers = clip.tiers
    .map((tier) => ({ ...tier, labels: tier.labels.filter((label) => label[1] > start && label[0] < end) }))
    .filter((tier) => tier.labels.length)
    .sort((a, b) => (b.speaker === place.speaker) - (a.speaker === place.speaker));
  Object.assign(current, { start, end, tiers, samples: samplesOf(start, end) });
  byId("earlier").disabled = start < clip.start + 0.01;
  byId("later").disabled = end > last - 0.01;
  showTiers();
  draw();
}

const shift = (share) => current && look(current.start + share * (current.end - current.start), current.end - current.start);

async function show(number, aloud) {
  const place = places[number], clip = clips[place.clip];
  rows[chosen].removeAttribute("aria-selected");
  rows[(chosen = number)].setAttribute("aria-selected", "true");
  rows[number].classList.add("seen");
  rows[number].scrollIntoView({ block: "nearest" });
  const sound = await soundOf(clip).catch(() => null);
  if (chosen !== number) return;
  byId("heading").replaceChildren(phrase(place.words));
  byId("reason").className = place.kind;
  byId("reason").textContent = sound ? reasonOf(place) : "This browser could not decode the sound, which is FLAC.";
  const [from, to] = place.span.map((time) => time.toFixed(3));
  byId("file").textContent = `${place.speaker}, from ${from} to ${to} s in ${clip.grid}`;
  if (!sound) return;
  current = { place, clip, sound };
  playing?.stop();
  look(place.view[0], Math.min(Math.min(place.view[1], clip.start + sound.duration) - place.view[0], WIDEST_VIEW));
  if (aloud) play(...place.span);
}

byId("play").onclick = () => current && play(...current.place.span);
byId("context").onclick = () => current && play(current.start, current.end);
byId("earlier").onclick = () => shift(-0.6);
byId("later").onclick = () => shift(0.6);
byId("canvas").onclick = byId("play").onclick;
byId("tracks").onchange = byId("ceiling").onchange = onresize = draw;

byId("search").oninput = ({ target }) => {
  const wanted = target.value.normalize().toLowerCase().split(/\s+/);
  rows.forEach((row, number) => (row.hidden = !wanted.every((part) => places[number].text.includes(part))));
  byId("nothing").hidden = rows.some((row) => !row.hidden);
};

onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const button = { " ": event.shiftKey ? "context" : "play", ArrowLeft: "earlier", ArrowRight: "later" }[event.key];
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  if (step) {
    const next = rows.findIndex((row, number) => !row.hidden && (number > chosen || rows[chosen].hidden));
    const number = step > 0 ? next : rows.findLastIndex((row, at) => !row.hidden && at < chosen);
    if (number >= 0) show(number, true);
    event.target.blur();
  } else if (button && !event.target.matches("input")) {
    byId(button).click();
  } else return;
  event.preventDefault();
};

if (places.length) show(0, false);
