// A JupyterLab extension, loaded only by `longpkit lab`. It runs the one cell that launch.py wrote.
function registerLongpkit({ name, notebook, source }) {
  const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";

  async function start(app) {
    await app.restored;
    const panel = await app.commands.execute("docmanager:open", { path: notebook });
    await Promise.all([panel.context.ready, panel.sessionContext.ready]);
    await show(app, panel);
    // A restart closes the connection, and the panel is then made again.
    panel.sessionContext.connectionStatusChanged.connect((_, status) => {
      if (status === "connected") void show(app, panel);
    });
  }

  async function show(app, panel) {
    const kernel = panel.sessionContext.session?.kernel;
    const cell = panel.content.model.cells.get(0);
    if (!kernel || cell.sharedModel.getSource() !== source) return;
    // After a reload of the page, the panel may still be alive in its kernel.
    const { content } = await kernel.requestCommInfo({ target_name: "jupyter.widget" });
    const views = cell.outputs.toJSON().map((output) => output.data?.[WIDGET_VIEW]?.model_id);
    if (views.some((id) => id in content.comms)) return;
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
