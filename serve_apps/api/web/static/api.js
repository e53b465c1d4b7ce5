// Calls to the HTTP API.

async function call(path, key, options = {}) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  const isJson = response.headers.get("content-type") === "application/json";
  throw new Error(isJson ? (await response.json()).detail : await response.text());
}

export const fetchCatalogue = async (key) => (await call("v1/models", key)).json();

// Yields [name, data] for each server-sent event. EventSource cannot send a form.
export async function* inspect(body, key, signal) {
  body.set("stream", true);
  body.set("previews", true);
  const response = await call("v1/inspect", key, { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const events = (pending + chunk.value).split("\n\n");
    pending = events.pop();
    for (const event of events) {
      const [, name, data] = event.match(/^event: (\w+)\ndata: (.*)$/s);
      yield [name, JSON.parse(data)];
    }
  }
}
