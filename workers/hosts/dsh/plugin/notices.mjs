// What the user is told in one conversation, outside the model's context.
import { NAME } from './messages.mjs'

export const print = (text) => process.stderr.write(text.split('\n').map((line) => `${NAME}: ${line}\n`).join(''))

export class Notices {
  /** While it is set, `/memory` answers with this text. */
  showing = null
  #ctx
  #printed
  #lines = []
  #causes = new Set()
  #toldOfRecall = false

  /** `printed` holds the causes of the faults that this process has printed. */
  constructor(ctx, printed) {
    this.#ctx = ctx
    this.#printed = printed
  }

  startTurn() {
    this.#toldOfRecall = false
  }

  /** The worker's own lines, which it says only once. They may quote a memory, so they go into no server's log. */
  addNews({ news }) {
    if (!news) return
    this.#lines.push(news)
    // Headless DSH shows no command results.
    if (this.#ctx.get('headlessStartup')) print(news)
  }

  /** That something was recalled is said once a turn. */
  addRecall({ notice = '', news = '' }) {
    const line = notice.slice(news.length).trim()
    if (line && !this.#toldOfRecall) this.#lines.push(line)
    this.#toldOfRecall ||= Boolean(line)
  }

  addFault(cause, text = `Memory is out of order: ${cause}`) {
    if (!this.#causes.has(cause)) this.#lines.push(text)
    if (!this.#printed.has(cause)) print(text)
    this.#causes.add(cause)
    this.#printed.add(cause)
  }

  /** A command's result is the one thing that DSH shows to the user and keeps from the model. */
  async show(agent, signal) {
    if (!this.#lines.length) return
    this.showing = [...new Set(this.#lines.splice(0))].join('\n')
    try {
      await this.#ctx.get('commands')?.execute(agent, '/memory', [], signal)
    } finally {
      this.showing = null
    }
  }
}
