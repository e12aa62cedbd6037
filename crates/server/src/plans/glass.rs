//! Runs that went ahead without approval.

use aplomb_api::{BrokenGlass, Event};
use axum::Json;
use axum::extract::State;

use crate::access::Scope;
use crate::app::App;
use crate::events;
use crate::failure::Result;
use crate::input::{Body, require_name};

pub async fn record(
    State(app): State<App>,
    scope: Scope,
    Body(glass): Body<BrokenGlass>,
) -> Result<Json<()>> {
    let BrokenGlass { id, time, by, command, reason, project, plan } = glass;
    [&id, &by, &command]
        .into_iter()
        .chain(&project)
        .chain(&plan)
        .try_for_each(|it| require_name("a name", it))?;
    // Even a token that is used outside its project leaves a trace.
    let project = scope.caller.project().map(str::to_owned).or(project);
    let mut write = app.store.write().await?;
    let query = sqlx::query("INSERT INTO broken_glass (tenant, id) VALUES ($1, $2) ON CONFLICT DO NOTHING");
    if query.bind(&scope.tenant).bind(&id).execute(&mut *write).await?.rows_affected() > 0 {
        let of_plan = plan.as_ref().map(|plan| format!(" of the plan {plan}")).unwrap_or_default();
        let reason = super::deeds::clip(&reason);
        let message = format!("{by} broke the glass at {time:.0} for `{command}`{of_plan}: {reason}");
        scope.audit(&mut write, "glass.break", &message).await?;
        let event = Event { project, ..Event::new(&scope.tenant, "glass", message) };
        let event = event.with("by", by).with("reason", reason).with("plan", plan);
        events::emit(&mut write, vec![event]).await?;
    }
    write.commit().await.map(Json)
}
