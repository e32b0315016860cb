// Text from tools, users and the model only ever goes into textContent, never into markup.
const byId = (id) => document.getElementById(id);

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function showFigures({ reply, seconds, compressed_tools, attended_tokens, json_tokens, tools, tools_given }) {
  const figures = {
    Confidence: reply.tool_calls.map((call) => `${Math.round(100 * call.confidence)}%`).join(", ") || "no call",
    [compressed_tools ? `Time, with ${compressed_tools} compressed` : "Time"]: `${seconds.toFixed(2)} s`,
    "Tokens attended at level 1": attended_tokens.toLocaleString(),
    "Tokens as JSON": json_tokens.toLocaleString(),
    "Tools seen": `${tools.length} of ${tools_given}`,
  };
  byId("figures").replaceChildren();
  for (const [name, value] of Object.entries(figures)) {
    byId("figures").appendChild(element("div")).append(element("dt", name), element("dd", value));
  }
  const problems = (reply.invalid_tool_calls ?? []).map((call) => `Invalid call: ${call.error}`);
  byId("problems").textContent = [...problems, ...(reply.truncated ? ["The reply was cut off."] : [])].join("\n");
}

function showGists(tools) {
  byId("gists").replaceChildren();
  return tools.flatMap((pieces) => {
    const row = byId("gists").appendChild(element("div", "", "tool"));
    return pieces.map(({ text, gist, level }) => {
      const piece = row.appendChild(element("span", text, gist ? "piece gist" : "piece"));
      piece.dataset.level = level;
      return piece;
    });
  });
}

function showTokens(tokens, pieces) {
  const gists = pieces.filter((piece) => piece.classList.contains("gist"));
  const spans = tokens.map(({ text, sees }) => {
    const span = element("span", text, "token");
    span.tabIndex = 0;
    span.onmouseenter = span.onfocus = () => {
      const seen = new Set(sees);
      pieces.forEach((piece, index) => piece.classList.toggle("lit", seen.has(index)));
      spans.forEach((other) => other.classList.toggle("current", other === span));
      const lit = gists.filter((gist) => gist.classList.contains("lit"));
      byId("seen").textContent = `this token could see ${lit.length} of ${gists.length} gists`;
    };
    return span;
  });
  byId("tokens").replaceChildren(...spans);
  spans[0]?.onfocus();
}

async function call(event) {
  event.preventDefault();
  byId("call").disabled = true;
  byId("error").textContent = "";
  try {
    const response = await fetch("v1/explain", {
      method: "POST",
      headers: { "Content-Type": "application/json", Authorization: `Bearer ${byId("key").value}` },
      body: JSON.stringify({ request: byId("request").value, tools: byId("tools").value }),
    });
    const answer = await response.json();
    if (response.status === 401) byId("key-field").hidden = false;
    if (!response.ok) throw new Error(answer.error.message);
    showFigures(answer);
    showTokens(answer.tokens, showGists(answer.tools));
    byId("result").hidden = false;
  } catch (error) {
    byId("result").hidden = true;
    byId("error").textContent = error.message;
  } finally {
    byId("call").disabled = false;
  }
}

byId("form").onsubmit = call;
byId("file").onchange = async ({ target }) => {
  if (target.files.length) byId("tools").value = await target.files[0].text();
};

const presets = await (await fetch("page/presets.json")).json();
byId("preset").append(...Object.keys(presets).map((name) => element("option", name)));
byId("preset").onchange = () => {
  const { request, tools } = presets[byId("preset").value];
  byId("request").value = request;
  byId("tools").value = JSON.stringify(tools, null, 2);
};
byId("preset").onchange();
