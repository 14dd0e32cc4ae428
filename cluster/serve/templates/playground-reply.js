// One model's reply to one message: its answer, its working, and how it stands.

import {chunks} from "./playground-api.js";
import {fromTemplate, span} from "./playground-dials.js";

const STEPS = {ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling"};

export class Reply {
  element = fromTemplate("reply");
  answer = "";
  #readings = new Map();  // By each token's element.
  #picked = null;

  constructor(title, setting, dials) {
    this.dials = dials;
    this.#part("h3").textContent = title;
    this.#part(".setting").textContent = setting;
    const working = this.#part(".working");
    working.onpointerover = working.onclick = event => this.#pick(event.target);
    working.onkeydown = event => {
      if (!(event.key in STEPS)) return;
      event.preventDefault();
      this.#pick(this.#picked ? this.#picked[STEPS[event.key]] : working.firstElementChild);
      this.#picked?.scrollIntoView({block: "nearest"});
    };
  }

  /** Stream the reply. It gives the error that ended it, if one did. */
  async ask(request, key, signal) {
    const started = performance.now();
    const seconds = () => `${((performance.now() - started) / 1000).toFixed(1)} s`;
    let finish, usage;
    this.#say("Waiting for the model…");
    try {
      for await (const chunk of chunks(request, key, signal)) {
        usage ??= chunk.usage;
        for (const choice of chunk.choices) {
          this.#add(choice);
          finish = choice.finish_reason;
        }
      }
    } catch (error) {
      this.#say(signal.aborted ? `Stopped after ${seconds()}, so this reply is incomplete.` : error.message, true);
      return signal.aborted ? undefined : error;
    }
    const cost = `${usage.prompt_tokens} tokens in, ${usage.completion_tokens} out, ${seconds()}.`;
    const cut = `Cut off by the token limit${this.answer ? "" : " before it had an answer"}.`;
    if (finish === "length") this.#say(`${cut} ${cost}`, true);
    else this.#say(`${this.answer ? "Done." : "The reply was empty."} ${cost}`);
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  #say(text, isProblem = false) {
    const state = this.#part(".state");
    if (state.textContent !== text) state.textContent = text;  // A screen reader repeats every change.
    state.classList.toggle("problem", isProblem);
  }

  #add({delta, readout}) {
    this.answer += delta.content;
    if (delta.content) this.#part(".answer").append(delta.content);
    // A readout holds every token, with the tags that say whose voice it is.
    const written = readout?.map(token => this.#token(token)) ?? [delta.reasoning_content].filter(Boolean);
    if (written.length) {
      this.#part(".working").append(...written);
      this.#part("details").hidden = false;
    }
    this.#say(this.answer ? "Answering…" : "Working…");
  }

  #token({token, values}) {
    const element = span(token), ranked = Object.entries(values).sort((a, b) => b[1] - a[1]);
    if (!this.#readings.size) {
      this.#part("summary").textContent = "Every token, in the colour of its voice";
      this.#part(".reading").textContent = "Point at or tap a token, or use the arrow keys, for its readings.";
    }
    const readings = ranked.map(([name, value]) => `${name}: ${value?.toFixed(2)}`);
    this.#readings.set(element, `${JSON.stringify(token)} ${readings.join(", ")}`);
    const [[leader, first] = [], [, second] = [null, 0]] = ranked;
    const lead = Math.min(1, Math.sqrt(Math.max(0, first - second)));
    element.style.background = this.dials.byName.get(leader)?.colour(lead) ?? "";
    return element;
  }

  #pick(token) {
    if (!this.#readings.has(token)) return;
    this.#picked?.classList.remove("picked");
    (this.#picked = token).classList.add("picked");
    this.#part(".reading").textContent = this.#readings.get(token);
  }
}
