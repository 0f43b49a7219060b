// Plays two videos in step. The time is that of the first, on which the second's range is marked.

import { clamp, h, setChildren } from "../base/dom.js";
import { formatDuration } from "../base/format.js";
import { renderButton } from "../base/widgets.js";
import { renderVideo } from "../images/video.js";

const MAX_DRIFT = 0.15; // seconds, during playback. Correcting less would stutter, since a seek takes as long.

export class VideoPair {
  #playButton = renderButton(null, "Play", () => this.togglePlayback(), ".play");
  #timeLabel = h("span.muted.time");
  #slider;
  #starts; // of each video, in seconds of the first
  #durations;
  #isPlaying = false;

  constructor(files) {
    this.#starts = files.map((file) => file.time_offset - files[0].time_offset);
    this.#durations = files.map((file) => file.duration);
    const [duration, range] = [
      files[0].duration,
      files[1].time_range?.map((time) => time - files[0].time_offset),
    ];
    const startTime = clamp(range?.[0] ?? this.#starts[1], 0, duration);
    this.panes = files.map((file, index) =>
      renderVideo({ ...file, time: Math.max(startTime - this.#starts[index], 0) }),
    );
    this.#slider = h("input", {
      type: "range",
      max: duration,
      step: "any",
      value: startTime,
      "aria-label": "Time",
      oninput: () => this.#synchronize(this.#slider.valueAsNumber),
    });
    const track = h("div.timeline", {}, this.#slider);
    const rangeLabel = range && h("span.pill", {}, `Covers ${range.map(formatDuration).join(" to ")}`);
    for (const [index, name] of ["--start", "--end"].entries())
      track.style.setProperty(name, `${(100 * (range?.[index] ?? 0)) / duration}%`);
    this.controls = h("div.video-controls", {}, this.#playButton, track, this.#timeLabel, rangeLabel);
    for (const [index, player] of this.#players.entries()) {
      player.controls = false;
      player.ontimeupdate = () => this.#followPlayer(index);
      player.onended = () => this.#leaderIndex === index && this.#isPlaying && this.togglePlayback();
    }
    this.#showTime(startTime);
  }

  /** A video that the browser cannot play has no player. */
  get #players() {
    return this.panes.map((pane) => pane.querySelector("video"));
  }

  get #leaderIndex() {
    return this.#players.findIndex(Boolean);
  }

  setAudible(audibleIndex) {
    this.#players.forEach((player, index) => player && (player.muted = index !== audibleIndex));
  }

  togglePlayback() {
    const index = this.#leaderIndex;
    if (index < 0) return;
    const leader = this.#players[index];
    this.#isPlaying = !this.#isPlaying;
    setChildren(this.#playButton, this.#isPlaying ? "Pause" : "Play");
    this.#synchronize(this.#starts[index] + (this.#isPlaying && leader.ended ? 0 : leader.currentTime));
  }

  #followPlayer(index) {
    if (this.#isPlaying && this.controls.isConnected && index === this.#leaderIndex)
      this.#synchronize(this.#players[index].currentTime + this.#starts[index]);
  }

  /** A video waits at its first or last frame while `time` is outside it. */
  #synchronize(time) {
    this.#showTime(time);
    for (const [index, player] of this.#players.entries()) {
      if (!player) continue;
      const ownTime = time - this.#starts[index];
      const target = clamp(ownTime, 0, player.duration || this.#durations[index]);
      const shouldPlay = this.#isPlaying && ownTime === target;
      const maxDrift = !shouldPlay
        ? 0.001
        : player.seeking && index !== this.#leaderIndex
          ? Infinity
          : MAX_DRIFT;
      if (Math.abs(player.currentTime - target) > maxDrift) player.currentTime = target;
      if (!shouldPlay) player.pause();
      else if (player.paused && !player.ended) player.play().catch(() => {}); // A pause may interrupt it.
    }
  }

  #showTime(time) {
    this.#slider.value = time;
    this.#slider.ariaValueText = formatDuration(time);
    setChildren(this.#timeLabel, `${formatDuration(time)} of ${formatDuration(this.#durations[0])}`);
  }
}
