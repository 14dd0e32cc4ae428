// The endpoint, and the same requests as code. URLs are relative, so the page works behind a proxy's prefix.

const BASE = new URL("v1", location.href).href;

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function call(path, key, options = {}) {
  if (/[^ -~]/.test(key)) throw new Refusal("The API key holds a character that no key has.", 401);
  const headers = {"Content-Type": "application/json", ...(key && {Authorization: `Bearer ${key}`})};
  const response = await fetch(`${BASE}/${path}`, {...options, headers}).catch(() => {
    throw new Error("The server cannot be reached. Check that it is running, and ask again.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `The server is not answering (status ${response.status}). Try again.`;
  throw new Refusal(message, response.status);
}

export async function list(path, key) {
  return (await call(path, key, {signal: AbortSignal.timeout(15000)})).json();
}

/** The chunks of a streamed reply. It throws unless the server says that the reply is over. */
export async function* chunks(request, key, signal) {
  const body = JSON.stringify({...request, stream: true, stream_options: {include_usage: true}});
  const response = await call("chat/completions", key, {method: "POST", body, signal});
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let held = ""; ;) {
    const {value, done} = await reader.read().catch(() => ({done: true}));
    if (done) throw new Error("The connection to the server was lost, so this reply is incomplete.");
    const lines = (held + value).split("\n");
    held = lines.pop();
    for (const line of lines.filter(line => line.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Refusal(chunk.error.message);
      yield chunk;
    }
  }
}

// The code reads the key from the environment, so that it is never on the screen or the clipboard.

export function asPython({steering, messages, ...settings}) {
  const python = JSON.stringify;  // A request holds no true, false or null, so its JSON is Python too.
  return [
    "import os",
    "",
    "from openai import OpenAI",
    "",
    `client = OpenAI(base_url=${python(BASE)}, api_key=os.environ.get("MOOT_API_KEY", "none"))`,
    "reply = client.chat.completions.create(",
    ...Object.entries(settings).map(([name, value]) => `    ${name}=${python(value)},`),
    "    messages=[",
    ...messages.map(message => `        ${python(message)},`),
    "    ],",
    ...(steering ? [`    extra_body=${python({steering})},`] : []),
    ")",
    "print(reply.choices[0].message.reasoning_content)",
    "print(reply.choices[0].message.content)",
  ].join("\n");
}

export function asCurl(request) {
  const quoted = text => `'${text.replaceAll("'", "'\\''")}'`;
  return [
    `curl ${quoted(`${BASE}/chat/completions`)}`,
    '-H "Authorization: Bearer $MOOT_API_KEY"',
    "-H 'Content-Type: application/json'",
    `-d ${quoted(JSON.stringify(request))}`,
  ].join(" \\\n  ");
}
