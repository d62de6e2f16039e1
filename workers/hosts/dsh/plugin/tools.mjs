// Runs a model's call of a memory tool, and asks the user where the hook says so.
import { isSubagent } from './messages.mjs'

export async function callTool(ctx, here, ask, tool, args, { agent, callId, signal }) {
  const { session } = agent
  const approval = ctx.get('approval')
  const request = {
    op: 'tool',
    name: tool,
    arguments: args ?? {},
    turn: here.turn,
    // A subagent's prompt is the model's word, not the user's.
    said: isSubagent(session) ? '' : here.said,
    readOnly: ctx.get('sandboxPolicy')?.resolve({ session }).mode === 'read-only',
  }
  // Under the policy `never`, DSH answers "rejected" without having asked anyone.
  const canAsk = Boolean(approval) && approval.effectivePolicy?.(session) !== 'never'
  let reply = await ask({ ...request, canAsk })
  if (reply.question) {
    const answer = await approval.request({ agent, toolName: tool, callId, reason: reply.question, signal })
    if (answer !== 'allowed-once' && answer !== 'unavailable') throw new Error('The user declined, so nothing was done.')
    reply = await ask({ ...request, approved: answer === 'allowed-once' })
  }
  if (reply.error) throw new Error(reply.error)
  return JSON.stringify(reply.result)
}
