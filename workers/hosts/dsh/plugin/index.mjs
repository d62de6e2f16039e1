// Relays DSH's events to `evolving-memory hook`, which decides everything.
// An error that escapes a listener fails the user's turn, and an unhandled rejection ends DSH: none may.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { dataFolder, Hook, MEND } from './hook.mjs'
import { ModelCaller } from './model.mjs'
import { NAME } from './messages.mjs'
import { print } from './notices.mjs'
import { announce, Relay } from './relay.mjs'

export const name = NAME

/** The tool list is fixed before the first request and can wait for no process, so these switches are read here. */
function offersTools(options) {
  let written = ''
  try {
    written = readFileSync(join(dataFolder(), 'config.toml'), 'utf8')
  } catch {} // There is none, or the hook will say what is wrong with it.
  const setting = (key) => String(options[key] ?? written.match(new RegExp(`^\\s*${key}\\s*=\\s*["']?([\\w-]+)`, 'm'))?.[1])
  const mode = process.env.EVOLVING_MEMORY_MODE || setting('mode')
  return setting('tools') !== 'false' && setting('enabled') !== 'false' && mode !== 'off'
}

function connect(ctx, options) {
  const { command, tools } = JSON.parse(readFileSync(new URL('installed.json', import.meta.url), 'utf8'))
  const hook = new Hook(command)
  if (options.enabled === false) {
    ctx.effect(() => () => hook.close())
    ctx.on('session/event', (session, event) => void (event.type === 'turn/start' && announce(hook, options, session, event)))
    return
  }
  const caller = new ModelCaller(ctx)
  const relay = new Relay(ctx, options, hook, caller)
  ctx.effect(() => () => {
    caller.close()
    relay.closeAll()
    return hook.close()
  })
  listen(ctx, relay)

  ctx.inject(['commands'], (scope) => {
    scope.commands.register({
      name: 'memory',
      description: 'What memory recalled and kept in this conversation',
      input: { hint: '[wrong ID | everywhere ID | forget ID | off | on]' },
      handler: (invocation) => relay.command(invocation),
    })
  })
  if (!offersTools(options)) return
  ctx.inject(['tools'], (scope) => {
    for (const { name, description, parameters } of tools) {
      const output = { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] }
      scope.tools.register({ name, description, parameters, output, execute: (args, call) => relay.tool(name, args, call) })
    }
  })
}

function listen(ctx, relay) {
  // DSH 0.2.1 sends the first, and 0.1.5 the second.
  for (const started of ['agent/created', 'agent/session-start']) {
    ctx.on(started, (event) => void (event?.agent?.session && relay.warm(event.agent.session)))
  }
  ctx.on('session/event', (session, event) => void relay.follow(session, event).catch(() => {}))
  ctx.on('session/disposed', (session) => void relay.close(session))
  // Outermost, to see the user's choice of model. A conversation's header still has the last turn's.
  const watchModel = async (_assembly, context, next) => {
    const assembled = await next()
    relay.chose(context?.agent?.session, assembled?.variables)
    return assembled
  }
  ctx.on('system-prompt/assemble', watchModel, { prepend: true })
  ctx.on('agent/pre-step', async (step, next) => {
    const waited = await relay.meet(step).catch(() => 0)
    // Compaction happens in here, so only afterwards is it known what the model still sees.
    const decision = await next()
    const ours = decision?.kind === 'enter' ? await relay.prepare(step, waited).catch(() => []) : []
    relay.answerBeside(step)
    return ours.length ? { ...decision, messages: [...decision.messages, ...ours] } : decision
  })
  // This sees the calls that a script makes too, which leave no event.
  ctx.on('tools/pre-execute', (call, next) => {
    try {
      relay.noteCall(call)
    } catch {} // The call belongs to no conversation. To throw would block it.
    return next()
  })
}

export function apply(ctx, options) {
  try {
    connect(ctx, options ?? {})
  } catch (error) {
    // DSH 0.1.5 doesn't boot if this throws.
    print(`Memory is out of order: the plugin cannot load (${error.code ?? error.name}). ${MEND}`)
  }
}
