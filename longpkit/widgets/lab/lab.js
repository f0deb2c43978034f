// A JupyterLab extension, loaded only by `longpkit lab`. It runs the one cell that lab.py wrote.
function registerLongpkit({ name, notebook, source }) {
  async function start(app) {
    await app.restored;
    const panel = await app.commands.execute("docmanager:open", { path: notebook });
    await Promise.all([panel.context.ready, panel.sessionContext.ready]);
    const kernel = panel.sessionContext.session?.kernel;
    const cell = panel.content.model.cells.get(0);
    if (!kernel || cell.sharedModel.getSource() !== source) return;
    // After a reload of the page, the panel is still alive in its kernel.
    if (localStorage.getItem(name) === kernel.id && cell.outputs.length) return;
    localStorage.setItem(name, kernel.id);
    app.shell.collapseLeft();
    app.shell.activateById(panel.id);
    panel.content.deselectAll();
    panel.content.activeCellIndex = 0;
    await app.commands.execute("notebook:run-cell");
  }

  const plugin = { id: `${name}:plugin`, autoStart: true, activate: (app) => void start(app) };
  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB[name] = {
    init() {},
    get: async () => () => ({ __esModule: true, default: plugin }),
  };
}
