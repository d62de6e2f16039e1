// Skills and guards for one project, exported from evolving-memory. `abilities.json` holds all that they say.
// They apply in clones of the project's repository or, if it has no origin, in and under any folder that has its name.
// The option `folders` lists the folders instead.
import { existsSync, readFileSync } from 'node:fs'
import { dirname, join, resolve, sep } from 'node:path'
import { Abilities } from './abilities.mjs'

export const name = 'exported-abilities'

function read(file) {
  try {
    return readFileSync(file, 'utf8').trim()
  } catch {
    return ''
  }
}

/** The addresses of the remotes of the repository around a folder. It reads git's files, since git may be absent. */
function remotes(folder) {
  const dotGit = join(folder, '.git')
  if (!existsSync(dotGit)) return dirname(folder) === folder ? [] : remotes(dirname(folder))
  // In a worktree or a submodule `.git` is a file that names the real folder.
  const git = resolve(folder, read(dotGit).replace(/^gitdir:\s*/, '') || '.git')
  const sections = read(resolve(git, read(join(git, 'commondir')), 'config')).toLowerCase().split(/^[ \t]*\[/m)
  return sections.flatMap((section) => section.match(/^remote\s.*?\surl\s*=\s*"?([^\s"]+)/s)?.[1] ?? [])
}

function isInside(cwd, folders, { folder, repository }) {
  if (folders) return folders.some((listed) => (resolve(cwd) + sep).startsWith(resolve(listed) + sep))
  if (!repository) return cwd.toLowerCase().split(/[\\/]/).includes(folder.toLowerCase())
  return remotes(resolve(cwd)).some((url) => url.replace(/(\.git)?\/*$/, '').replaceAll(':', '/').endsWith(`/${repository}`))
}

export function apply(ctx, options) {
  try {
    const data = JSON.parse(readFileSync(new URL('abilities.json', import.meta.url), 'utf8'))
    new Abilities(ctx, data.name, (cwd) => (cwd && isInside(cwd, options?.folders, data) ? data.abilities : []))
  } catch (error) {
    // DSH 0.1.5 doesn't boot if this throws.
    process.stderr.write(`${name}: the plugin cannot load (${error.code ?? error.name}).\n`)
  }
}
