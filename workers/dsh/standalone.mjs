// Skills and guards for one project, exported from evolving-memory. `abilities.json` holds all that they say.
// They apply in and under any folder that has the project's name, or those that the option `folders` lists.
import { readFileSync } from 'node:fs'
import { resolve, sep } from 'node:path'
import { Abilities } from './abilities.mjs'

export const name = 'exported-abilities'

export function apply(ctx, options) {
  try {
    const data = JSON.parse(readFileSync(new URL('abilities.json', import.meta.url), 'utf8'))
    const isInside = (cwd) => options?.folders
      ? options.folders.some((folder) => (resolve(cwd) + sep).startsWith(resolve(folder) + sep))
      : cwd.toLowerCase().split(/[\\/]/).includes(data.folder.toLowerCase())
    new Abilities(ctx, data.name, (cwd) => (cwd && isInside(cwd) ? data.abilities : []))
  } catch (error) {
    // DSH 0.1.5 doesn't boot if this throws.
    process.stderr.write(`${name}: the plugin cannot load (${error.code ?? error.name}).\n`)
  }
}
