// Keeps each folder's approved skills and guards at hand, so that checking a tool call asks nobody.
import { Abilities } from './abilities.mjs'
import { within } from './waiting.mjs'

// A late answer still counts once it comes.
const FIRST_MS = 5200
const GRACE_MS = 100

export class Approved {
  #byFolder = new Map()
  #abilities

  constructor(ctx, provider) {
    this.#abilities = new Abilities(ctx, provider, (cwd) => this.#byFolder.get(cwd) ?? [])
  }

  /**
   * DSH lists the skills before recall has its turn, so in a new folder this does recall's waiting for the worker.
   * Returns the seconds that it took, which recall then has less.
   */
  async meet(cwd, ask, signal) {
    if (this.#byFolder.has(cwd)) return 0
    const started = Date.now()
    this.#byFolder.set(cwd, [])
    await within(FIRST_MS, this.#refresh(cwd, ask), signal)
    return (Date.now() - started) / 1000
  }

  /** Asks again beside `work`, whose result it returns. */
  async refreshDuring(work, cwd, ask) {
    const refreshed = this.#refresh(cwd, ask)
    const result = await work
    await within(GRACE_MS, refreshed)
    return result
  }

  takeFirings(session) {
    return this.#abilities.takeFirings(session)
  }

  /** After a fault, nothing is stopped. */
  async #refresh(cwd, ask) {
    try {
      const { abilities = [] } = await ask()
      const skills = (list) => list.flatMap(({ id, kind }) => (kind === 'skill' ? id : [])).sort().join()
      const changed = skills(abilities) !== skills(this.#byFolder.get(cwd) ?? [])
      this.#byFolder.set(cwd, abilities)
      if (changed) this.#abilities.skillsChanged()
    } catch {} // It was no list.
  }
}
