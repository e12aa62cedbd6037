//! The OpenAPI description, made from the route table.

use aplomb_api::{Problem, word_of};
use axum::Json;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::routes::{self, Access, JSON, Route};

pub fn routes() -> Vec<Route> {
    vec![Route::get("/api/v1/openapi.json", Access::Public, async || Json(document()), "This description")]
}

pub fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let (mut schemas, mut paths) = (settings.into_generator(), json!({}));
    for route in routes::table().iter().filter(|route| route.path.starts_with("/api/")) {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route, &mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Aplomb server", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas.take_definitions(true),
        },
    })
}

fn operation(route: &Route, schemas: &mut SchemaGenerator) -> Value {
    let answer = route.answer.map_or_else(|| json!({}), |describe| describe(schemas).into());
    let mut operation = json!({
        "summary": route.summary,
        "description": needs(route.gate.access),
        "parameters": parameters(route, schemas),
        "responses": {
            "200": {"description": "Done", "content": {route.media_type: {"schema": answer}}},
            "default": {"description": "Refused, or failed", "content": {JSON: {"schema": schemas.subschema_for::<Problem>()}}},
        },
    });
    if let Some((describe, example)) = &route.body {
        let content = json!({JSON: {"schema": describe(schemas), "example": example}});
        operation["requestBody"] = json!({"required": true, "content": content});
    }
    if route.gate.access == Access::Public {
        operation["security"] = json!([]);
    }
    operation
}

fn needs(access: Access) -> String {
    match access {
        Access::Public => "Needs no credential.".into(),
        Access::Anyone => "Needs a token or a login.".into(),
        Access::Agent => "Needs an agent's credential.".into(),
        Access::Enrolment => "Needs an enrolment token.".into(),
        Access::Tenant(to) => {
            format!("Needs a role that may {} in the tenant, which is `-` for the token's own.", word_of(to))
        }
        Access::Organisation(to) => {
            format!("Needs a role that may {} in the whole organisation.", word_of(to))
        }
    }
}

fn parameters(route: &Route, schemas: &mut SchemaGenerator) -> Vec<Value> {
    let names = route.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let in_path =
        names.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
    let query = route.query.map_or(Value::Null, |describe| describe(schemas).into());
    let in_query = query["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
        let required = query["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        json!({"name": name, "in": "query", "required": required, "schema": schema})
    });
    in_path.chain(in_query).collect()
}
