// Sends files to upload.py in parts, waiting for each to be accepted.
const PART = 4 * 1024 * 1024;
const PROMPT = "Drop files here, or click to choose them";

function render({ model, el }) {
  el.innerHTML = `<label class="lk-drop"><span>${PROMPT}</span><input type="file" multiple></label>`;
  const words = el.querySelector("span");
  const input = el.querySelector("input");

  const send = (content, parts = []) =>
    new Promise((resolve, reject) => {
      const answered = ({ accepted }) => {
        model.off("msg:custom", answered);
        (accepted ? resolve : reject)();
      };
      model.on("msg:custom", answered);
      model.send(content, undefined, parts);
    });

  async function upload(files) {
    if (!files.length || input.disabled) return;
    input.disabled = true;
    try {
      await send({ step: "start", bytes: files.reduce((sum, file) => sum + file.size, 0) });
      for (const file of files) {
        for (let at = 0; at === 0 || at < file.size; at += PART) {
          words.textContent = `Uploading ${file.name}: ${Math.round((100 * at) / (file.size || 1))}%`;
          await send({ step: "part", name: file.name }, [await file.slice(at, at + PART).arrayBuffer()]);
        }
      }
      await send({ step: "end" });
      words.textContent = PROMPT;
    } catch {
      words.textContent = `That upload did not go through. ${PROMPT}`;
    }
    input.value = "";
    input.disabled = false;
  }

  input.addEventListener("change", () => upload([...input.files]));
  for (const kind of ["dragenter", "dragover", "drop"]) {
    el.addEventListener(kind, (event) => {
      event.preventDefault();
      event.stopPropagation();
      if (kind === "drop") upload([...event.dataTransfer.files]);
    });
  }
}

export default { render };
